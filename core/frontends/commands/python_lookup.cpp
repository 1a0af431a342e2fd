#include "frontends/commands/python_lookup.h"

#include "inspect/cpython/dicts.h"
#include "packs/expression.h"
#include "packs/scopes.h"
#include "support/text.h"

namespace pyext {

Scopes& PythonLookup::scopes() {
  return scopes_ ? *scopes_ : scopes_.emplace(open_scopes(context_));
}

std::optional<PythonLookup::Found> PythonLookup::find(const std::string& expression) {
  // id() gives an address in decimal. A small number is none.
  constexpr Address kLowestInDecimal{0x10000};
  const size_t end_of_name = std::min(expression.find_first_of(".["), expression.size());
  const auto address = as_address(expression.substr(0, end_of_name));
  if (address && (expression.starts_with("0x") || *address >= kLowestInDecimal))
    return in_other_frames(hex(*address) + expression.substr(end_of_name));
  if (selected_.find() && !needs_scopes(expression)) {
    if (auto result = evaluate_python(context_, selected_, expression))
      return Found{std::move(result->value), result->scope};
  }
  if (auto found = in_other_frames(expression)) return found;
  return in_modules(expression);
}

std::optional<PythonLookup::Found> PythonLookup::in_other_frames(const std::string& expression) {
  auto result = scopes().evaluate(expression);
  if (!result) return std::nullopt;
  const Scope* scope = result->scope;
  if (!scope) return Found{std::move(result->value), "value"};
  const std::string name(trim(expression.substr(0, expression.find_first_of(".["))));
  const auto variable =
      scope->frame ? cpython::find_variable(context_.stop().values().types(), *scope->frame, name)
                   : std::nullopt;
  return Found{std::move(result->value), variable ? variable->scope : "global", scope->label};
}

// A module need not have been imported by any frame.
std::optional<PythonLookup::Found> PythonLookup::in_modules(const std::string& expression) {
  Values& values = context_.stop().values();
  if (!values.has_python()) return std::nullopt;
  const cpython::Python& python = values.types().python();
  const Path path = parse_path(expression);
  for (const cpython::Interpreter& each : cpython::read_runtime(python).interpreters) {
    const cpython::Object module = cpython::find_module(python, each.address, path.name);
    if (!module) continue;
    return Found{follow(values, module, path), path.steps.empty() ? "module" : "global",
                 "Module " + path.name};
  }
  return std::nullopt;
}

}  // namespace pyext

#include "frontends/commands/place_expressions.h"

#include "inspect/values/path.h"
#include "support/log.h"

namespace pyext {
namespace {

std::optional<ValueContent> value_if_any(PythonLookup& lookup, const std::string& expression) try {
  auto found = lookup.find(expression);
  return found ? std::optional(std::move(found->value)) : std::nullopt;
} catch (const Error& error) {
  log::trace("{} leads to no value: {}", expression, error.what());
  return std::nullopt;
}

Address object_if_any(PythonLookup& lookup, const std::string& expression) {
  const auto value = value_if_any(lookup, expression);
  const auto* object = value ? std::get_if<cpython::Object>(&*value) : nullptr;
  return object ? Address(*object) : Address();
}

// The spelling of a variable that can mean no other.
std::string exact_variable(PythonLookup& lookup, const heap::Place& place,
                           const std::string& name) {
  if (place.kind == heap::Place::Kind::kSuspended) return hex(place.scope_address) + ":" + name;
  if (place.kind == heap::Place::Kind::kLocal) {
    for (const Scope& scope : lookup.scopes().all()) {
      if (scope.frame && scope.frame->address == place.scope_address) return scope.prefix + name;
    }
  }
  return fmt::format("{}['{}']", hex(place.scope_address), name);
}

std::string plainest_variable(PythonLookup& lookup, const heap::Place& place,
                              const std::string& name) {
  std::string exact = exact_variable(lookup, place, name);
  const Address value = object_if_any(lookup, exact);
  if (!value) return exact;
  if (object_if_any(lookup, name) == value) return name;
  std::string in_module = place.scope + "." + name;
  if (place.kind == heap::Place::Kind::kGlobal && object_if_any(lookup, in_module) == value)
    return in_module;
  return exact;
}

// A variable's name gives the content of its cell, and a gradient need be no Python object.
bool leads_to(PythonLookup& lookup, const std::string& expression, const heap::Place& place) {
  const auto value = value_if_any(lookup, expression);
  if (!value) return false;
  const auto* object = std::get_if<cpython::Object>(&*value);
  return !object || *object == place.address || place.type == "cell" || place.type.empty();
}

}  // namespace

std::string expression_for(PythonLookup& lookup, const heap::Place& place) {
  if (place.path.empty()) return "";
  const std::string name = place.path.substr(0, place.path.find_first_of(".["));
  std::string expression = place.path;
  if (place.scope_address && is_name(name))
    expression.replace(0, name.size(), plainest_variable(lookup, place, name));
  if (leads_to(lookup, expression, place)) return expression;
  return place.type.empty() ? "" : hex(place.address);
}

}  // namespace pyext

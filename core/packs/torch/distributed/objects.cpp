#include "packs/torch/distributed/objects.h"

#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/variables.h"

namespace pyext::torch::distributed {

cpython::Object Objects::module(std::string_view name) const {
  const cpython::Runtime runtime = cpython::read_runtime(python());
  // torch runs only in the main interpreter, which is the oldest.
  if (runtime.interpreters.empty()) return {};
  return cpython::find_module(python(), runtime.interpreters.back().address, name);
}

cpython::Object Objects::attribute(cpython::Object object, std::string_view name) const {
  return object ? types_.own_attribute(object, name) : cpython::Object();
}

cpython::Object Objects::variable(const cpython::Frame& frame, std::string_view name) const {
  const auto found = cpython::find_variable(types_, frame, name);
  return found && found->scope == "local" ? found->value : cpython::Object();
}

cpython::Object Objects::captured(cpython::Object function, std::string_view name) const {
  if (!is(function, "function")) return {};
  for (const cpython::Variable& each : cpython::read_closure(types_, function)) {
    if (each.name == name) return each.value;
  }
  return {};
}

std::optional<int> Objects::number(cpython::Object object) const {
  const auto value = is(object, "int") ? cpython::read_unsigned(python(), object) : std::nullopt;
  return value && *value < INT32_MAX ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

std::string Objects::text(cpython::Object object) const {
  return is(object, "str") ? cpython::read_str(python(), object) : "";
}

std::vector<cpython::Object> Objects::elements(cpython::Object sequence, size_t limit) const {
  if (!is(sequence, "list") && !is(sequence, "tuple")) return {};
  if (cpython::sequence_size(python(), sequence) > limit)
    throw ReadError(sequence, "a list that is too long");
  return cpython::sequence_items(python(), sequence, limit);
}

std::vector<cpython::Item> Objects::items(cpython::Object dict, size_t limit) const {
  if (!is(dict, "dict")) return {};
  cpython::Items items = cpython::Dict::of(python(), dict).read(limit);
  if (items.found.size() != items.total) throw ReadError(dict, "a dict that is too large");
  return std::move(items.found);
}

Address Objects::bound_object(cpython::Object instance) const {
  return is_none(instance) ? Address() : cpython::read_body<Address>(python(), instance);
}

}  // namespace pyext::torch::distributed

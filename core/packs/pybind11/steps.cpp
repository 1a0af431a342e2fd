#include "packs/pybind11/steps.h"

#include "inspect/cpython/objects.h"
#include "packs/bound_functions.h"
#include "support/text.h"

namespace pyext::pybind11 {
namespace {

using control::CallResolver;
using control::PythonCall;

// In a function_record of pybind11 2 and 3, which starts with a pointer to its name.
constexpr uint64_t kConverter = 48;
constexpr uint64_t kCaptures = 56;
// The link to the next overload is its last pointer, and moves from release to release.
constexpr uint64_t kFirstLink = 96;
constexpr uint64_t kLastLink = 160;
constexpr size_t kMostOverloads = 256;

// Empty unless a record is there.
std::string name_of(Address record, CallResolver& resolver) {
  const Address name = resolver.word(record);
  if (!resolver.code().function_starting_at(resolver.word(record + kConverter)) ||
      !resolver.memory().try_read<char>(name))
    return "";
  return "." + resolver.memory().read_string(name, 256);
}

Address next_overload(Address record, const std::string& name, CallResolver& resolver) {
  for (uint64_t offset = kFirstLink; offset <= kLastLink; offset += kWord) {
    const Address next = resolver.word(record + offset);
    if (name_of(next, resolver) == name) return next;
  }
  return {};
}

bool resolve(CallResolver& resolver, const PythonCall& call) {
  if (!call.type.derives_from("builtin_function_or_method")) return false;
  const cpython::Python& python = resolver.python();
  const cpython::Object holder = python.read(call.callee, python.layout.builtin.self);
  const std::string type = holder ? cpython::type_name_of(python, holder) : "";
  if (type != "PyCapsule" && !contains(type, "pybind11_detail_function_record")) return false;
  auto record = cpython::read_body<Address>(python, holder);
  const std::string name = name_of(record, resolver);
  if (name.empty()) return false;

  // An instance starts with a pointer to its object. With several bases, that is one step further.
  std::vector<Address> objects;
  for (const auto& [instance, kind] : resolver.arguments(call.self)) {
    if (!contains(cpython::type_name_of(python, kind->address), "pybind11_type")) continue;
    objects.push_back(cpython::read_body<Address>(python, instance));
    objects.push_back(resolver.word(objects.back()));
  }
  for (size_t count = 0; record && count < kMostOverloads; ++count) {
    stop_in({resolver.word(record + kConverter), record + kCaptures}, objects, resolver);
    record = next_overload(record, name, resolver);
  }
  return true;
}

}  // namespace

control::StepRules step_rules() {
  return {.resolve = resolve, .source_folders = {"/include/pybind11/"}};
}

}  // namespace pyext::pybind11

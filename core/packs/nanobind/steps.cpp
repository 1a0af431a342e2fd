#include "packs/nanobind/steps.h"

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "packs/bound_functions.h"
#include "support/text.h"

namespace pyext::nanobind {
namespace {

using control::CallResolver;
using control::PythonCall;
using cpython::Object;

// A function object ends in one func_data for each overload. That starts with its captures.
constexpr uint64_t kConverter = 32;
constexpr int64_t kMostOverloads = 256;

// What follows the object header in an nb_bound_method.
struct BoundMethod {
  Address vectorcall;
  Object function;
  Object self;
};

bool resolve(CallResolver& resolver, const PythonCall& call) {
  const cpython::Python& python = resolver.python();
  if (call.type.name == "nanobind.nb_bound_method") {
    const auto method = cpython::read_body<BoundMethod>(python, call.callee);
    resolver.follow(method.function, method.self);
    return true;
  }
  if (call.type.name != "nanobind.nb_func" && call.type.name != "nanobind.nb_method") return false;

  // An instance starts with the offset of its object, or of a pointer to that.
  std::vector<Address> objects;
  for (const auto& [instance, kind] : resolver.arguments(call.self)) {
    if (!contains(cpython::type_name_of(python, kind->address), "nb_type")) continue;
    const int64_t offset = cpython::read_body<int32_t>(python, instance);
    objects.push_back(instance + static_cast<uint64_t>(offset));
    objects.push_back(resolver.word(objects.back()));
  }
  const cpython::Layout& layout = python.layout;
  const int64_t first = python.read(call.type.address, layout.type.basic_size);
  const int64_t size = python.read(call.type.address, layout.type.item_size);
  const int64_t count = std::min(python.read(call.callee, layout.object.size), kMostOverloads);
  for (int64_t i = 0; i < count; ++i) {
    const Address data = call.callee + static_cast<uint64_t>(first + (i * size));
    stop_in({resolver.word(data + kConverter), data, true}, objects, resolver);
  }
  return true;
}

}  // namespace

control::StepRules step_rules() {
  return {.resolve = resolve,
          .source_folders = {"/include/nanobind/", "/nanobind/src/", "/nanobind/ext/"},
          .helpers = {"tsl::"}};
}

}  // namespace pyext::nanobind

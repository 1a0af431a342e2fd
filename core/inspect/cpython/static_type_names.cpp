#include "inspect/cpython/static_type_names.h"

#include <array>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

constexpr size_t kMostBuiltins = 1000;

struct Sample {
  std::string_view module;
  std::string_view attribute;
  std::string_view type;
  bool is_instance = false;  // and not the type itself
};

// Not every program has imported `types`.
constexpr auto kSamples = std::to_array<Sample>({
    {"builtins", "None", "NoneType", true},
    {"builtins", "Ellipsis", "ellipsis", true},
    {"builtins", "NotImplemented", "NotImplementedType", true},
    {"builtins", "len", "builtin_function_or_method", true},
    {"_frozen_importlib", "sys", "module", true},
    {"_frozen_importlib", "_find_and_load", "function", true},
    {"types", "CellType", "cell"},
    {"types", "MethodType", "method"},
    {"types", "GeneratorType", "generator"},
    {"types", "CoroutineType", "coroutine"},
    {"types", "MemberDescriptorType", "member_descriptor"},
});

void add_names(const Python& python, TypeNames& names) {
  const auto interpreter = python.read(python.runtime, python.layout.runtime.interpreters);
  for (const Sample& sample : kSamples) {
    const Object module = find_module(python, interpreter, sample.module);
    const Object found =
        module ? Dict::attributes_of(python, module).get(sample.attribute) : Object();
    if (!found) continue;
    names.emplace(sample.is_instance ? type_of(python, found) : found, sample.type);
    if (sample.type == "function")
      names.emplace(type_of(python, python.read(found, python.layout.function.code)), "code");
  }
  // The program's own additions, and old aliases such as IOError, come after the true names.
  const Object builtins = find_module(python, interpreter, "builtins");
  for (const auto& [name, value] : Dict::attributes_of(python, builtins).items(kMostBuiltins)) {
    if (has_type_flag(python, value, python.layout.type_flag.is_type))
      names.emplace(value, read_str(python, name));
  }
}

}  // namespace

TypeNames find_static_type_names(const Python& python) {
  TypeNames names;
  try {
    add_names(python, names);
  } catch (const ReadError& error) {
    log::failure("find the names of Python's own types", error);
  }
  return names;
}

}  // namespace pyext::cpython

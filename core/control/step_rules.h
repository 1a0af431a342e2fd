#pragma once

// What a pack tells the stepper. A step into a line of Python works like this:
//
// 1. The agent sees that the next instruction may call a native object, and names it.
// 2. CallResolver takes the object out of any wrappers, such as a bound method, and asks the packs.
// 3. The pack that knows the binding gives the functions that the call can reach:
//
//      bool resolve(CallResolver& resolver, const PythonCall& call) {
//        if (!call.type.derives_from("example.Function")) return false;
//        resolver.stop_at(cpython::read_body<Address>(resolver.python(), call.callee));
//        return true;
//      }
//
// 4. The stepper puts a hidden breakpoint on each, and the program runs at full speed.

#include <span>
#include <string_view>
#include <vector>

#include "inspect/cpython/types.h"
#include "inspect/stack/conventions.h"

namespace pyext::control {

class CallResolver;

struct PythonCall {
  cpython::Object callee;
  const cpython::Type& type;  // of the callee
  cpython::Object self;       // that it is bound to; null if there is none
  std::string_view name;      // of a built-in function or a special method; else empty
  // The C function that Python calls for it, and its library. Both may be null.
  Address function;
  Library* library = nullptr;
};

struct StepRules {
  // Returns whether the callee is this pack's. May throw ReadError, as the object may be gone.
  bool (*resolve)(CallResolver&, const PythonCall&) = nullptr;
  // Callable types that count as native, though they may be part of the interpreter's own file.
  std::vector<std::string_view> native_types;

  // Types whose instances hold a Python stack that the library can switch to.
  struct StackType {
    std::string_view module;
    std::string_view name;
    std::string_view innermost_frame;  // the attribute
  };
  std::vector<StackType> stack_types;

  // Installed Python code that a step passes through, besides Knowledge::wrappers.
  std::vector<WrapperRule> python_glue;
  // The exceptions to all of those.
  std::vector<WrapperRule> python_stops;

  // Parts of the paths of libraries that a step never stops in.
  std::vector<std::string_view> glue_libraries;
  // Parts of the paths of headers and other sources that are compiled into the user's library.
  std::vector<std::string_view> source_folders;
  // Parts of the names of functions that are generated into the user's own files.
  std::vector<std::string_view> generated_wrappers;
  // Where there are no source lines: the starts of the names of the library's own functions.
  std::vector<std::string_view> helpers;
  // The starts of the symbols of functions whose opening line only sets up and cleans up.
  std::vector<std::string_view> translated_functions;
};

// In the order of the registry.
std::span<const StepRules* const> step_rules();
// `rules` must last as long as the program.
void add_step_rules(const StepRules& rules);

template <class Item>
std::vector<Item> from_step_rules(std::vector<Item> StepRules::* list) {
  std::vector<Item> all;
  for (const StepRules* rules : step_rules())
    all.insert(all.end(), (rules->*list).begin(), (rules->*list).end());
  return all;
}

}  // namespace pyext::control

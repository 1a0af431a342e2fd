#pragma once

#include <optional>
#include <set>
#include <string>

#include "inspect/values/stop.h"

namespace pyext::control {

// What a call is a part of. A callee starts with its caller's.
struct BindingState {
  enum class Kind : uint8_t {
    kInterpreter,
    kBinder,   // pybind11, nanobind, or a generated wrapper: glue in the author's own library
    kForeign,  // ctypes and cffi
    kTorch,
    kTvm,
  };

  Kind kind = Kind::kInterpreter;
  bool calls_python = false;   // as the making of an instance does, to reach __init__
  Address target;              // the author's function, once that is known
  uint64_t virtual_slot = 0;   // or its place in a virtual table, plus 1
  bool seeks_by_name = false;  // or else it is the first function, inlined or not, that is no glue
};

enum class Verdict : uint8_t { kLand, kEnter, kSkip };

// Tells the function that an extension's author wrote from all that leads to it, in stripped
// libraries too.
class NativeEntries {
 public:
  // The selected thread is at the first instruction of a function, which `caller` has called, and
  // not by name if `by_pointer`.
  Verdict classify(Stop& stop, int tid, Address pc, const Library* caller, bool by_pointer,
                   BindingState& binding);
  // Whether the debug info puts this instruction in the author's code.
  bool is_inlined_target(Stop& stop, Address pc);
  // False if a symbol shows that `pc` is within a function.
  static bool may_be_entry(Library& library, Address pc);

  // The kinds of glue that were entered.
  const std::set<std::string_view>& passed() const { return passed_; }

 private:
  class EntryClassifier;

  // A long function of the interpreter that calls nothing which a line could mean.
  bool is_dead_end(Library& interpreter, Address pc);

  std::optional<std::set<Address>> dead_ends_;
  Conventions conventions_ = known_conventions();
  std::set<std::string_view> passed_;
};

}  // namespace pyext::control

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/target/debugger.h"

namespace pyext::dap {

// A C, C++ or Rust value, as the debugger and its pretty-printers show it.
struct NativeVariable {
  std::string name;
  std::string type;
  std::string text;
  int handle = 0;  // the debugger keeps the value under this number, until forget()
  bool has_children = false;
  std::optional<NativeValue> known;  // if pyext itself prints this type
};

// The debugger's own view of native variables. Each plugin implements it in Python. A method that
// fails throws an Error.
class NativeVariables {
 public:
  virtual ~NativeVariables() = default;

  // The arguments and local variables of the selected frame.
  virtual std::vector<NativeVariable> locals() = 0;
  virtual std::vector<NativeVariable> children(int handle, size_t first, size_t count) = 0;
  // In the selected frame. Unless `may_change`, it calls no function and writes nothing.
  virtual NativeVariable evaluate(const std::string& expression, bool may_change) = 0;
  // The program is about to run.
  virtual void forget() = 0;
};

}  // namespace pyext::dap

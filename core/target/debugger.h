#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "target/address.h"

namespace pyext {

// A C or C++ value of a type that pyext can print.
struct NativeValue {
  size_t printer = 0;  // which of printer_patterns() its type matches
  std::string bytes;   // the value itself, since one in a register has no address
};

// The acting half of a plugin. A method that fails throws Error.
class Debugger {
 public:
  virtual ~Debugger() = default;

  // The stack pointer of the frame that the user has selected.
  virtual Address selected_frame() = 0;

  // Selects a frame of the selected thread, silently. Inlined calls share a stack pointer with the
  // frame that holds them: `depth` counts from that one inward. Returns false if there is none.
  virtual bool select_frame(Address sp, int depth) = 0;

  // In the selected frame, calling no function. Nothing if pyext does not print its type.
  virtual std::optional<NativeValue> evaluate(const std::string& expression) = 0;
};

}  // namespace pyext

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pyext::control {

struct PythonBreakpoint {
  int number = 0;
  std::string name;  // a file, or with no line a function
  int line = 0;
  std::string condition;
  bool temporary = false;
  bool enabled = true;
  uint64_t ignore = 0;
  uint64_t hits = 0;
  int stands_for = 0;  // the debugger's own breakpoint, as an IDE sets one
  uint64_t ignored_by_debugger = 0;
  bool impossible = false;  // its file has no such line
  std::string place;        // where it is bound in this run; empty while it is pending
  bool was_bound = false;   // in a program that this process ran before an exec

  // From "FILE:LINE" or "MODULE.FUNCTION", and perhaps "if CONDITION". Throws an Error.
  static PythonBreakpoint parse(std::string_view text);

  std::string location() const;
  // For a list.
  std::string summary() const;
};

}  // namespace pyext::control

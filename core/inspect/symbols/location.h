#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/binary.h"

namespace pyext {

// A native breakpoint's location, in the form in which pyext searches binaries for it. With neither
// file nor function, pyext does not understand it.
struct Location {
  std::string file;
  int line = 0;
  std::string function;  // qualified as it was typed, without template arguments or parameters

  // From any text that TypedLocation takes.
  static Location parse(std::string_view text);

  bool is_known() const { return !function.empty() || !file.empty(); }
  // The last part of the function's name.
  std::string_view identifier() const;
};

// The functions and variables that the location's function stands for, in any scope around it.
std::vector<Symbol> symbols_at(const Binary& binary, const Location& location);

// False only if a debugger would find the location nowhere in the binary.
bool may_hold(Binary& binary, const Location& location);

// A demangled name without parameters and template arguments.
std::string plain_name(std::string_view demangled);

}  // namespace pyext

#pragma once

#include <string>
#include <string_view>

namespace pyext {

// A breakpoint's location as a user or an editor types it, split into its parts. This is the only
// parser of that syntax, for native and Python breakpoints alike. It knows these forms, each
// perhaps in quotes and followed by "if CONDITION":
//
//   FILE:LINE    FUNCTION    FILE:FUNCTION    LINE    -source FILE -line LINE -function FUNCTION
struct TypedLocation {
  std::string text;  // all of it
  std::string file;
  int line = 0;
  std::string function;  // or whatever else stands in its place, such as "*0x1234"
  std::string condition;

  static TypedLocation parse(std::string_view text);

  bool is_python_line() const { return line > 0 && file.ends_with(".py"); }
};

}  // namespace pyext

#pragma once

#include <string>
#include <string_view>

// Edits of a debugger's init file. They change pyext's own lines and keep every other byte.
namespace pyext {

// With `line` in it. A line that loads another copy is replaced where it
// stands.
std::string with_load_line(std::string_view content, std::string_view line);

std::string without_load_line(std::string_view content);

}  // namespace pyext

#pragma once

#include <map>
#include <string>

#include "frontends/dap/protocol.h"

namespace pyext::dap {

// How the editor names places: its paths, and the number of a file's first line.
class SourceMap {
 public:
  void set_first_numbers(const Json& initialize_arguments);
  // From "sourceFileMap": each folder that the program names, with the editor's name for it.
  void set_folders(const Json& arguments);

  std::string to_editor(const std::string& path) const;
  std::string to_program(const std::string& path) const;
  int editor_line(int line) const { return line - 1 + first_line_; }
  int program_line(int line) const { return line + 1 - first_line_; }
  int first_column() const { return first_column_; }

 private:
  std::map<std::string, std::string> to_editor_;
  std::map<std::string, std::string> to_program_;
  int first_line_ = 1;
  int first_column_ = 1;
};

}  // namespace pyext::dap

#pragma once

#include <functional>
#include <string>
#include <vector>

// `pyext debuginfo`. All failures throw an Error, and leave the build as it was.
namespace pyext::rebuild {

using Print = std::function<void(std::string_view line)>;

struct Request {
  std::vector<std::string> files;
  std::string build;
  std::string python;  // that runs a setup.py and has the installed copies; empty for python3
  bool line_info = false;
  bool dry_run = false;
};

// Adds the files to those that have debug info.
void add_debug_info(const Request& request, const Print& print);
// Takes it from these files again, or from all.
void undo_debug_info(const Request& request, const Print& print);
void list_debug_info(const Request& request, const Print& print);

}  // namespace pyext::rebuild

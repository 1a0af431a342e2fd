#pragma once

#include <string>
#include <vector>

namespace pyext {

// Where to look for the files of a target that is no process on this machine.
struct FileSearch {
  std::string sysroot;               // a copy of the target's file tree
  std::vector<std::string> known;    // files that a debugger has found, matched by name
  std::vector<std::string> folders;  // to search, at any depth, for files that have moved
};

}  // namespace pyext

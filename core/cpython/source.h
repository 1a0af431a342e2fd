#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

namespace pyext::cpython {

// The lines of a Python source file as UTF-8, whatever its line ends, BOM or coding line.
std::vector<std::string> decode_source(std::string_view content);

// The target's Python source files, each read once.
class Sources {
 public:
  explicit Sources(Target& target) : target_(target) {}

  // Empty if the file is not there, as for "<string>".
  const std::vector<std::string>& lines(const std::string& path);
  // Without its indentation; empty if there is no such line.
  std::string line(const std::string& path, int number);

 private:
  Target& target_;
  std::map<std::string, std::vector<std::string>> files_;
};

}  // namespace pyext::cpython

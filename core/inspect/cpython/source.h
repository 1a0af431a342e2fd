#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/target/target.h"

namespace pyext::cpython {

// The lines of a Python source file as UTF-8. The file is read in the encoding that it declares, or
// else as UTF-8. Throws an Error if it cannot be read in the declared one.
std::vector<std::string> decode_source(std::string content);

// The target's Python source files, each read once.
class Sources {
 public:
  explicit Sources(Target& target) : target_(target), loaded_by_ns_(target.info().loaded_by_ns) {}

  // Empty if the file is not there, as for "<string>", or if the target may not read it.
  const std::vector<std::string>& lines(const std::string& path);
  // Without its indentation; empty if there is no such line. A file that was found elsewhere than
  // at `path` is given up if it does not define `function`.
  std::string line(const std::string& path, int number, std::string_view function = {});

  // On the files so far that could not be decoded, or have moved or changed since the target read
  // them.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  struct Loaded;

  Loaded load(const std::string& path);
  void note_moved(std::string_view from, std::string_view to);

  Target& target_;
  int64_t loaded_by_ns_;
  std::vector<std::string> notes_;
  std::map<std::string, std::string> moved_;  // where a file was found, by its first path
  std::map<std::string, std::vector<std::string>> files_;
};

}  // namespace pyext::cpython

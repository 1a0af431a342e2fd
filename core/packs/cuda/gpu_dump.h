#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packs/cuda/driver.h"
#include "support/file.h"

// Where the driver puts a process's dump of the GPU.
namespace pyext::cuda {

class DumpPlace {
 public:
  // For a live process with this environment. It stays of use after the process has ended.
  DumpPlace(int pid, const Environment& environment);

  // The latest dump there, unless it is older than the process or belongs to another user.
  std::optional<File> find() const;
  // Whether find() can ever succeed. A command or a named pipe can take the dump anywhere.
  bool is_known() const { return !patterns_.empty(); }
  // A command may put the dump elsewhere than its redirection suggests.
  bool is_command() const { return is_command_; }
  // Completes "the dump goes".
  const std::string& text() const { return text_; }

 private:
  std::vector<std::string> patterns_;  // for glob()
  std::string text_;
  bool is_command_ = false;
  int64_t started_ns_;
  uint32_t user_;
};

// A pattern for glob() or fnmatch() from a name with the driver's placeholders, such as %p.
std::string driver_pattern(std::string_view name, int pid);
std::vector<std::string> paths_that_match(const std::string& pattern);

// The shell's line that opens the dump of a process that is dying of `signal`, together with the
// process's own core if one will be written to a file.
std::string command_to_open(const std::string& dump, int pid, int signal);
std::string command_to_open(const std::string& dump);

}  // namespace pyext::cuda

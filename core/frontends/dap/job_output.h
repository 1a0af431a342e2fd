#pragma once

#include <string>

#include "support/file.h"

namespace pyext::dap {

// One of a job's output streams, for the editor's debug console. It is a pseudo-terminal, so that
// Python and C write each line at once, and not when a buffer is full.
class JobOutput {
 public:
  explicit JobOutput(std::string_view category);

  std::string_view category() const { return category_; }
  // For the job to open.
  const std::string& path() const { return path_; }
  int descriptor() const { return ours_.get(); }

  // What has been written so far, in whole characters. It does not wait.
  std::string take();

 private:
  std::string_view category_;
  Descriptor ours_;
  Descriptor theirs_;  // While it is open, ours_ reports no hang-up.
  std::string path_;
  std::string unfinished_;  // the first bytes of a character
};

}  // namespace pyext::dap

#pragma once

#include <string>

namespace pyext {

// A folder in TMPDIR for this user alone, which goes with all that it holds. Throws an Error if it
// cannot be made.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// TMPDIR as an absolute path, or /tmp if that names no folder.
std::string temporary_files_folder();

}  // namespace pyext

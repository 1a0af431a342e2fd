#pragma once

#include <string>
#include <string_view>

#include "support/file.h"

namespace pyext {

// New content for a file, which gets all of it at commit(), or none. Writes through symbolic links,
// and keeps the mode and owner of a file that exists. All failures throw an Error.
class NewFile {
 public:
  // A `secret` one is for its owner alone, whatever the mode was.
  explicit NewFile(const std::string& path, bool secret = false);
  ~NewFile();
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  // The path without symbolic links at its end.
  const std::string& real_path() const { return real_path_; }

  void write(std::string_view content);
  void commit();

 private:
  [[noreturn]] void fail(int reason) const;

  std::string path_;
  std::string real_path_;
  std::string temporary_path_;
  Descriptor fd_;
};

void replace_file(const std::string& path, std::string_view content);

}  // namespace pyext

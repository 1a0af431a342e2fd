#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/file.h"

namespace pyext {

// New content for a file, which gets all of it at commit(), or none. Writes through symbolic links,
// and keeps the mode and owner of a file that exists. All failures throw an Error.
//
// A file that is bind-mounted into a container cannot be replaced, and its folder may be read-only.
// commit() then writes over it, after making sure that there is room.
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
  void write_over();
  [[noreturn]] void fail(int reason) const;

  std::string path_;
  std::string real_path_;
  std::string temporary_path_;
  Descriptor fd_;
  std::optional<std::string> content_;  // so far, for a file that is written in place
};

// Whether the file can only be written in place, since it is a mount point.
bool is_mount_point(const std::string& path);

// So that writing `size` bytes over a file will not fail half way. Returns an errno value if the
// disk is full, and else 0.
int reserve_room(int fd, size_t size);

void replace_file(const std::string& path, std::string_view content);

}  // namespace pyext

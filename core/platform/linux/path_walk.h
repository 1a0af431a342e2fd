#pragma once

#include <optional>
#include <span>
#include <string>

#include "platform/linux/user.h"
#include "support/file.h"

// Opens a path as another process would: from its root folder, and with its rights.
namespace pyext {

// A path, and the two folders that give it its meaning.
struct Place {
  int root = -1;   // where an absolute symbolic link leads, and where ".." stops
  int start = -1;  // where `path` starts, even if that begins with a slash
  std::string path;
  std::string name;  // a path by which pyext itself would reach the file
  bool follows_links = true;
};

struct Opened {
  std::optional<File> file;
  int error = 0;  // why there is no file: an errno value, or kInProcfs

  // What is in /proc depends on who reads it, so pyext would see its own files and not the
  // target's.
  static constexpr int kInProcfs = -1;
};

// A descriptor for a Place. It is opened with pyext's own rights.
Descriptor open_folder(const std::string& path);

// Opens a regular file if each of `users` may read it.
Opened open_as(std::span<const User> users, const Place& place);

// Whether pyext itself sees a regular file there. It does not open the file.
bool has_file(const Place& place);

}  // namespace pyext

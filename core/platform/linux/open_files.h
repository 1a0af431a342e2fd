#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "platform/linux/mapping.h"

namespace pyext {

// A way in which a process can have a file, such as the writing end of one pipe.
struct FileUse {
  enum class Way : uint8_t { kReads, kWrites, kLocks, kMaps };

  Way way = Way::kReads;
  std::string
      name;  // as /proc gives it: a path, or "pipe:[4711]". For kMaps, the device and inode.
  // For kLocks: any one of these locks, each as /proc describes it.
  std::set<std::string> locks;

  std::strong_ordering operator<=>(const FileUse&) const = default;
};

// The use that would end a blocked read or write. Nothing unless the descriptor is an end of a
// pipe with no name, or of a connected pair of Unix sockets.
std::optional<FileUse> other_end_of(int pid, int descriptor, bool is_reading);
// The locks on this file for which the process waits. Nothing if the kernel lists none, as when
// another host holds the lock.
std::optional<FileUse> lock_on(int pid, int descriptor);

// The files that live processes have open. Each process's list is read once. No file is opened.
class OpenFiles {
 public:
  // Nothing unless a file is mapped there.
  std::optional<FileUse> mapped_at(int pid, Address address);

  bool has(int pid, const FileUse& use);

 private:
  const std::multimap<std::string, int>& descriptors(int pid);
  const std::vector<Mapping>& mappings(int pid);

  std::map<int, std::multimap<std::string, int>> descriptors_;  // by their files' names
  std::map<int, std::vector<Mapping>> mappings_;
};

}  // namespace pyext

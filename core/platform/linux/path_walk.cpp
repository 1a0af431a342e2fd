#include "platform/linux/path_walk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "support/text.h"

namespace pyext {
namespace {

constexpr int kMostLinks = 40;  // as in the kernel

bool is_same_folder(int first, int second) {
  struct stat a{};
  struct stat b{};
  return ::fstat(first, &a) == 0 && ::fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

bool is_in_procfs(int descriptor) {
  struct statfs system{};
  return ::fstatfs(descriptor, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// Follows a path one name at a time. The kernel checks the rights at each step, but it would follow
// a container's symbolic links from pyext's root. openat2() can prevent that, but needs Linux 5.6.
class Walk {
 public:
  // A `checked` user is one whom pyext cannot act as. The walk then also requires that the mode
  // bits of each folder, and of the file, let that user in.
  Walk(const Place& place, const User* checked)
      : place_(place), checked_(checked), folder_(place.start) {
    push(place.path);
  }

  // Goes to the folder that holds the file. Returns 0, or why there is no regular file.
  int find() {
    while (!names_.empty()) {
      name_ = std::move(names_.back());
      names_.pop_back();
      if (name_ == ".." && is_same_folder(folder_, place_.root)) continue;
      if (!permits(folder_, S_IXOTH)) return EACCES;
      struct stat status{};
      if (::fstatat(folder_, name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return errno;
      if (names_.empty() && S_ISREG(status.st_mode))
        return status.st_size == 0 && is_in_procfs(folder_) ? Opened::kInProcfs : 0;
      if (const int error = S_ISLNK(status.st_mode) ? follow_link() : enter()) return error;
    }
    return EISDIR;
  }

  Opened open() {
    if (const int error = find()) return {std::nullopt, error};
    Descriptor descriptor(::openat(folder_, name_.c_str(),
                                   O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
    if (!descriptor) return {std::nullopt, errno};
    if (!permits(descriptor.get(), S_IROTH)) return {std::nullopt, EACCES};
    return {File::adopt(std::move(descriptor), place_.name), ENOENT};
  }

 private:
  void push(std::string_view path) {
    const auto names = split(path, '/');
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
      if (!name->empty()) names_.emplace_back(*name);
    }
  }

  int enter() {
    Descriptor next(
        ::openat(folder_, name_.c_str(), O_PATH | O_CLOEXEC | O_NOFOLLOW | O_DIRECTORY));
    if (!next) return errno;
    entered_ = std::move(next);
    folder_ = entered_.get();
    return 0;
  }

  int follow_link() {
    if (is_in_procfs(folder_)) return Opened::kInProcfs;
    if (!place_.follows_links || ++links_ > kMostLinks) return ELOOP;
    std::array<char, PATH_MAX> text{};
    const ssize_t length = ::readlinkat(folder_, name_.c_str(), text.data(), text.size());
    if (length < 0) return errno;
    if (text[0] == '/') folder_ = place_.root;
    push({text.data(), static_cast<size_t>(length)});
    return 0;
  }

  bool permits(int descriptor, mode_t bit_for_others) const {
    if (!checked_) return true;
    struct stat status{};
    if (::fstat(descriptor, &status) != 0) return false;
    if (status.st_uid == checked_->uid) return (status.st_mode & (bit_for_others << 6)) != 0;
    const bool in_group = status.st_gid == checked_->gid ||
                          std::ranges::binary_search(checked_->groups, status.st_gid);
    return (status.st_mode & (bit_for_others << (in_group ? 3 : 0))) != 0;
  }

  const Place& place_;
  const User* checked_;
  int folder_;
  Descriptor entered_;
  std::vector<std::string> names_;  // still to be followed, the next one last
  std::string name_;
  int links_ = 0;
};

}  // namespace

Descriptor open_folder(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_PATH | O_CLOEXEC | O_DIRECTORY));
}

Opened open_as(std::span<const User> users, const Place& place) {
  if (users.empty()) return Walk(place, nullptr).open();
  Opened last;
  for (const User& user : users) {
    const ActingAs acting(user);
    Opened opened = Walk(place, acting.succeeded() ? nullptr : &user).open();
    if (!opened.file) return opened;
    // The path may have been led to another file in between.
    if (last.file && last.file->id() != opened.file->id()) return {std::nullopt, ENOENT};
    last = std::move(opened);
  }
  return last;
}

bool has_file(const Place& place) {
  return Walk(place, nullptr).find() == 0;
}

}  // namespace pyext

#include "support/new_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "support/error.h"
#include "support/text.h"

namespace pyext {
namespace {

// Unlike canonical(), this also follows a link whose target does not exist yet.
std::filesystem::path follow_links(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  for (int i = 0; i < kMaxLinks; ++i) {
    std::error_code not_a_link;
    const auto target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  throw Error("cannot write {}: {}", path.string(), errno_text(ELOOP));
}

}  // namespace

NewFile::NewFile(const std::string& path, bool secret)
    : path_(path),
      real_path_(follow_links(path).string()),
      temporary_path_(fmt::format("{}.pyext-{}", real_path_, ::getpid())) {
  struct stat old{};
  const bool exists = ::stat(real_path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) throw Error("cannot write {}: not a regular file", path);
  if (exists && ::access(real_path_.c_str(), W_OK) != 0) fail(errno);
  if (exists && is_mount_point(real_path_)) {
    temporary_path_.clear();
    content_.emplace();
    fd_ = Descriptor(::open(real_path_.c_str(), O_WRONLY | O_CLOEXEC));
    if (!fd_) fail(errno);
    return;
  }
  fd_ = Descriptor(::open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          exists || secret ? 0600 : 0666));
  if (!fd_) fail(errno);
  if (exists && !secret) {
    // Only root may give a file away; for anyone else the file becomes their own.
    [[maybe_unused]] const int ignored = ::fchown(fd_.get(), old.st_uid, old.st_gid);
    ::fchmod(fd_.get(), old.st_mode & 07777);
  }
}

NewFile::~NewFile() {
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

void NewFile::write(std::string_view content) {
  if (content_) {
    content_->append(content);
    return;
  }
  while (!content.empty()) {
    const ssize_t count = ::write(fd_.get(), content.data(), content.size());
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) content.remove_prefix(static_cast<size_t>(count));
  }
}

void NewFile::write_over() {
  const std::string content = std::exchange(content_, std::nullopt).value_or("");
  const auto size = static_cast<off_t>(content.size());
  if (const int reason = reserve_room(fd_.get(), content.size())) fail(reason);
  write(content);
  if (::ftruncate(fd_.get(), size) != 0 || ::fsync(fd_.get()) != 0) fail(errno);
}

void NewFile::commit() {
  if (content_) {
    write_over();
    return;
  }
  if (::fsync(fd_.get()) != 0 || ::rename(temporary_path_.c_str(), real_path_.c_str()) != 0) {
    fail(errno);
  }
  temporary_path_.clear();
}

void NewFile::fail(int reason) const {
  throw Error("cannot write {}: {}", path_, errno_text(reason));
}

// statx() tells this only from Linux 5.8, and a file has its folder's device if it was mounted from
// the same disk.
bool is_mount_point(const std::string& path) {
  std::error_code ignored;
  std::string listed = " ";
  for (const char c : std::filesystem::canonical(path, ignored).string()) {
    const bool is_escaped = c == ' ' || c == '\t' || c == '\n' || c == '\\';
    listed += is_escaped ? fmt::format("\\{:03o}", c) : std::string(1, c);
  }
  // The mount point is the fifth word of a line, and the options follow it.
  const std::string mounts = read_file("/proc/self/mountinfo").value_or("");
  return listed.size() > 1 &&
         (contains(mounts, listed + " rw") || contains(mounts, listed + " ro"));
}

int reserve_room(int fd, size_t size) {
  const bool failed =
      size > 0 && ::fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size)) != 0;
  return failed && (errno == ENOSPC || errno == EDQUOT) ? errno : 0;
}

void replace_file(const std::string& path, std::string_view content) {
  NewFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace pyext

#include "support/new_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "support/error.h"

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
  while (!content.empty()) {
    const ssize_t count = ::write(fd_.get(), content.data(), content.size());
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) content.remove_prefix(static_cast<size_t>(count));
  }
}

void NewFile::commit() {
  if (::fsync(fd_.get()) != 0 || ::rename(temporary_path_.c_str(), real_path_.c_str()) != 0) {
    fail(errno);
  }
  temporary_path_.clear();
}

void NewFile::fail(int reason) const {
  throw Error("cannot write {}: {}", path_, errno_text(reason));
}

void replace_file(const std::string& path, std::string_view content) {
  NewFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace pyext

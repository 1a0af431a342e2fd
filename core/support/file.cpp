#include "support/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "support/error.h"
#include "support/log.h"

namespace pyext {
namespace {

FileId id_of(const struct stat& status) {
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
          (status.st_mtim.tv_sec * 1'000'000'000) + status.st_mtim.tv_nsec};
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

File File::open(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    throw Error("cannot open {}: {}", path, errno_text(errno));
  }
  if (!S_ISREG(status.st_mode)) throw Error("cannot open {}: it is not a regular file", path);
  Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd) throw Error("cannot open {}: {}", path, errno_text(errno));
  auto file = adopt(std::move(fd), path);
  if (!file) throw Error("cannot open {}: it is not a regular file", path);
  return std::move(*file);
}

std::optional<File> File::adopt(Descriptor fd, std::string path) {
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return File(std::move(fd), std::move(path), id_of(status), status.st_uid);
}

std::optional<File> File::try_open(const std::string& path) {
  // Most misses end here, without the cost of an exception.
  if (::access(path.c_str(), F_OK) != 0) return std::nullopt;
  try {
    return open(path);
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return std::nullopt;
  }
}

size_t File::read(uint64_t offset, std::span<std::byte> out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count =
        ::pread(fd_.get(), &out[done], out.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    done += static_cast<size_t>(count);
  }
  return done;
}

bool File::is_deleted() const {
  struct stat status{};
  if (!fd_) return ::stat(path_.c_str(), &status) != 0 || status.st_ino != id_.inode;
  return ::fstat(fd_.get(), &status) != 0 || status.st_nlink == 0;
}

bool File::has_changed() const {
  struct stat status{};
  const bool found = (fd_ ? ::fstat(fd_.get(), &status) : ::stat(path_.c_str(), &status)) == 0;
  return !found || id_of(status) != id_;
}

std::string File::read_all(size_t limit) const {
  // Files under /proc report a size of 0, so read until the end.
  std::string content;
  size_t chunk = std::max<size_t>(size() + 1, 4096);
  while (content.size() < limit) {
    const size_t start = content.size();
    const size_t wanted = std::min(chunk, limit - start);
    content.resize(start + wanted);
    const size_t count = read(start, std::as_writable_bytes(std::span(content).subspan(start)));
    content.resize(start + count);
    if (count < wanted) break;
    chunk *= 2;
  }
  return content;
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  const auto file = File::try_open(path);
  if (!file) return std::nullopt;
  return file->read_all(limit);
}

std::optional<FileId> file_id(const std::string& path) {
  const auto file = File::try_open(path);
  return file ? std::optional(file->id()) : std::nullopt;
}

int64_t modified(const std::string& path) {
  return file_id(path).value_or(FileId{}).modified_ns;
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string_view directory_name(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? std::string_view() : path.substr(0, slash);
}

}  // namespace pyext

#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace pyext {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Equal for two opens of one unchanged file.
struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;
  bool operator==(const FileId&) const = default;
  std::strong_ordering operator<=>(const FileId&) const = default;
};

// A regular file, open for reading. Paths come from the target, and opening a device or a FIFO
// could block or have effects, so nothing else is ever opened.
class File {
 public:
  // Throws an Error that says why not.
  static File open(const std::string& path);
  static std::optional<File> try_open(const std::string& path);
  // One that the caller has opened. Nothing unless it is a regular file.
  static std::optional<File> adopt(Descriptor fd, std::string path);

  // Returns how many bytes were read: fewer than asked at the end of the file, or on an error.
  size_t read(uint64_t offset, std::span<std::byte> out) const;
  std::string read_all(size_t limit) const;

  // One of the same name and time that reads from elsewhere.
  File with_content(Descriptor fd, uint64_t size) const {
    return {std::move(fd), path_, {id_.device, id_.inode, size, id_.modified_ns}, owner_};
  }

  bool is_deleted() const;
  // Whether it has been written to since it was opened.
  bool has_changed() const;
  int descriptor() const { return fd_.get(); }
  const std::string& path() const { return path_; }
  const FileId& id() const { return id_; }
  uint64_t size() const { return id_.size; }
  uint32_t owner() const { return owner_; }

 private:
  File(Descriptor fd, std::string path, FileId id, uint32_t owner)
      : fd_(std::move(fd)), path_(std::move(path)), id_(id), owner_(owner) {}

  Descriptor fd_;
  std::string path_;
  FileId id_;
  uint32_t owner_;
};

// At most `limit` bytes of a regular file, or nothing if it cannot be opened.
std::optional<std::string> read_file(const std::string& path, size_t limit = size_t{1} << 26);

// Nothing if it cannot be opened.
std::optional<FileId> file_id(const std::string& path);
// In nanoseconds since 1970; 0 if it cannot be opened.
int64_t modified(const std::string& path);

std::string_view base_name(std::string_view path);
// Without the last slash; empty for a bare name.
std::string_view directory_name(std::string_view path);

}  // namespace pyext

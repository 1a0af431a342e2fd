#include "apps/run/inherited_descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "platform/linux/procfs.h"
#include "support/file.h"

namespace pyext::run {
namespace {

// A record lock survives exec, but not fork. So one that the caller took for the job stays with
// pyext, and closing the file would release it.
bool holds_record_lock(int fd) {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  return ::fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid == ::getpid();
}

}  // namespace

bool is_same_file(int first, int second) {
  struct stat a{};
  struct stat b{};
  return ::fstat(first, &a) == 0 && ::fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

void reserve_standard_streams() {
  // open() returns the lowest free number.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

void close_inherited_descriptors(bool keep_streams) {
  for (const int fd : procfs::own_descriptors()) {
    // pyext opens all of its own files with FD_CLOEXEC, which an inherited one cannot have.
    if (fd == STDERR_FILENO || ::fcntl(fd, F_GETFD) != 0 || holds_record_lock(fd)) continue;
    if (fd > STDERR_FILENO) {
      ::close(fd);
    } else if (!keep_streams) {
      close_stream(fd);
    }
  }
}

void close_stream(int stream) {
  const Descriptor nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
  ::dup2(nothing.get(), stream);
}

void close_descriptors_except(const std::vector<int>& kept) {
  for (const int fd : procfs::own_descriptors()) {
    if (std::ranges::find(kept, fd) == kept.end()) ::close(fd);
  }
}

}  // namespace pyext::run

// Preloaded into pyext, this adds up the bytes that it reads from another process, and writes the
// sum to the file that READ_COUNT names.

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>

namespace {

std::atomic<long> total;

[[gnu::destructor]] void write_total() {
  if (const char* path = std::getenv("READ_COUNT")) std::ofstream(path) << total;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
ssize_t process_vm_readv(pid_t pid, const iovec* local, unsigned long local_count,
                         const iovec* remote, unsigned long remote_count,
                         unsigned long flags) noexcept {
  const long count =
      ::syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
  if (count > 0) total += count;
  return count;
}

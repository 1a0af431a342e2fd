// The benchmark's baseline: reads SIZE bytes at ADDRESS of process PID, and does nothing with them.

#include <sys/uio.h>

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): bad arguments may abort
  const std::vector<std::string> arguments(argv, argv + argc);
  const int pid = std::stoi(arguments.at(1));
  const uint64_t start = std::stoull(arguments.at(2));
  const uint64_t size = std::stoull(arguments.at(3));
  std::vector<char> buffer(size_t{256} << 10);
  for (uint64_t done = 0; done < size; done += buffer.size()) {
    const iovec local{buffer.data(), buffer.size()};
    const iovec remote{std::bit_cast<void*>(start + done), buffer.size()};
    if (::process_vm_readv(pid, &local, 1, &remote, 1, 0) <= 0) return 1;
  }
}

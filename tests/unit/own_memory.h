#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <bit>

#include "platform/memory/memory.h"

namespace pyext {

// The test's own memory. With it, a test checks pyext's idea of a layout against the real thing.
class OwnMemory final : public MemorySource {
 public:
  size_t read(Address address, std::span<std::byte> out) override {
    const iovec local{out.data(), out.size()};
    const iovec remote{std::bit_cast<void*>(address), out.size()};
    const ssize_t count = ::process_vm_readv(::getpid(), &local, 1, &remote, 1, 0);
    return count < 0 ? 0 : static_cast<size_t>(count);
  }
};

inline Address address_of(const volatile void* pointer) {
  return std::bit_cast<Address>(pointer);
}

}  // namespace pyext

#include "apps/run/memory_reserve.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "platform/linux/memory_limits.h"

namespace pyext::run {
namespace {

constexpr uint64_t kLargestReserve = uint64_t{16} << 20;
constexpr uint64_t kShareOfLimit = 32;
constexpr uint64_t kRoomInReserves = 4;
// To fill it takes some milliseconds, which a short job need not wait for.
constexpr auto kFirstFillDelay = std::chrono::milliseconds(50);
constexpr auto kRefillDelay = std::chrono::seconds(5);

}  // namespace

MemoryReserve::MemoryReserve() : due_(Clock::now() + kFirstFillDelay) {}

uint64_t MemoryReserve::full_size() {
  uint64_t size = kLargestReserve;
  for (const MemoryCgroup& group : MemoryCgroup::of_process(::getpid())) {
    if (const auto limit = group.limit()) size = std::min(size, *limit / kShareOfLimit);
  }
  return size;
}

void MemoryReserve::release() {
  if (held_.empty()) return;
  ::munmap(held_.data(), held_.size());
  held_ = {};
  due_ = Clock::now() + kRefillDelay;
}

void MemoryReserve::run_due() {
  if (!due_ || Clock::now() < *due_) return;
  due_.reset();
  const uint64_t size = full_size();
  // The reserve must not be what pushes the job over its limit.
  if (free_memory() < kRoomInReserves * size) {
    due_ = Clock::now() + kRefillDelay;
    return;
  }
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (start == MAP_FAILED) return;
  ::madvise(start, size, MADV_DONTFORK);
  held_ = {static_cast<std::byte*>(start), size};
}

}  // namespace pyext::run

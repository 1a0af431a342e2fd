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

void MemoryReserve::release() {
  if (held_.empty()) return;
  ::munmap(held_.data(), held_.size());
  held_ = {};
  due_ = Clock::now() + kRefillDelay;
}

void MemoryReserve::run_due() {
  if (!due_ || Clock::now() < *due_) return;
  due_.reset();
  uint64_t size = kLargestReserve;
  uint64_t room = machine_memory().available;
  for (const MemoryCgroup& group : MemoryCgroup::of_process(::getpid())) {
    const auto limit = group.limit();
    if (!limit) continue;
    size = std::min(size, *limit / kShareOfLimit);
    room = std::min(room, *limit - std::min(*limit, group.usage()));
  }
  // The reserve must not be what pushes the job over its limit.
  if (room < kRoomInReserves * size) {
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

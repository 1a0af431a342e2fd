#include "inspect/heap/word_cache.h"

#include <algorithm>

#include "support/interrupt.h"

namespace pyext::heap {

WordCache::WordCache(MemorySource& source, size_t pages) : source_(source) {
  resize(pages);
}

void WordCache::resize(size_t pages) {
  mask_ = pages - 1;
  tags_.assign(pages, {});
  data_ = FlatArray<std::byte>(pages * kPageSize);
}

// A read costs a system call. So where the pages before this one have been read, as many of the
// next are read along with it.
void WordCache::load(uint64_t page) {
  constexpr uint64_t kMostPagesPerRead = 32;
  check_interrupt();
  const uint64_t slot = page & mask_;
  const uint64_t most = std::min(kMostPagesPerRead, tags_.size() - slot);
  uint64_t count = 1;
  while (count < most && has(page - count) && !has(page + count)) ++count;

  const auto room = std::span(&data_[slot * kPageSize], count * kPageSize);
  const Address start(page * kPageSize);
  for (uint64_t i = 0; i < count; ++i) tags_[slot + i] = {};
  uint64_t got = source_.read(start, room) / kPageSize;
  // A debugger reads all of a range or nothing.
  if (got == 0 && count > 1) got = source_.read(start, room.first(kPageSize)) / kPageSize;
  pages_read_ += got;
  if (got == 0) std::ranges::fill(room.first(kPageSize), std::byte{0});
  for (uint64_t i = 0; i < std::max<uint64_t>(got, 1); ++i) tags_[slot + i] = {page + i, got > 0};
}

}  // namespace pyext::heap

#include "platform/memory/page_pool.h"

#include <sys/mman.h>

#include <new>

namespace pyext {

void PagePool::Unmap::operator()(Block* block) const {
  ::munmap(block, sizeof(Block));
}

Page* PagePool::take() {
  if (taken_ == blocks_.size() * kPagesInBlock) {
    // Many commands read only a few pages.
    const int filled = blocks_.empty() ? 0 : MAP_POPULATE;
    void* block = ::mmap(nullptr, sizeof(Block), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | filled, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    blocks_.emplace_back(static_cast<Block*>(block));
  }
  const size_t position = taken_++;
  return &(*blocks_[position / kPagesInBlock])[position % kPagesInBlock];
}

}  // namespace pyext

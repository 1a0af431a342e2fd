#include "inspect/heap/flat_array.h"

#include <sys/mman.h>

#include <new>

namespace pyext::heap {

Pages::~Pages() {
  if (data_) ::munmap(data_, size_);
}

void Pages::grow_to(size_t bytes) {
  // Below this, the unused part of a huge page would matter to a survey with a budget.
  constexpr size_t kSmallestHuge = size_t{16} << 20;
  const size_t unit = bytes < kSmallestHuge ? size_t{64} << 10 : size_t{2} << 20;
  const size_t size = ((bytes / unit) + 1) * unit;
  void* data =
      data_ ? ::mremap(data_, size_, size, MREMAP_MAYMOVE)
            : ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  data_ = data;
  size_ = size;
  if (size >= kSmallestHuge) ::madvise(data, size, MADV_HUGEPAGE);
}

}  // namespace pyext::heap

// A runtime that passes its launches on to a driver, as the real one does on a GPU.

#include <cstddef>

struct Sizes {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
extern "C" int cuLaunchKernel(const void*, unsigned, unsigned, unsigned, unsigned, unsigned,
                              unsigned, unsigned, void*, void**, void**);

extern "C" int cudaLaunchKernel(const void* /*kernel*/, Sizes grid, Sizes block, void** values,
                                size_t shared, void* stream) {
  cuLaunchKernel(&grid, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, values,
                 nullptr);
  return 0;
}
// NOLINTEND(readability-identifier-naming)

extern "C" void through_both(unsigned blocks) {
  cudaLaunchKernel(reinterpret_cast<void*>(through_both), {blocks}, {}, nullptr, 0, nullptr);
}

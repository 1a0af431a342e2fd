// A runtime that passes its launches on to a driver, as the real one does on a GPU.

#include <cuda_runtime_api.h>

extern "C" int cuLaunchKernel(const void*, unsigned, unsigned, unsigned, unsigned, unsigned,
                              unsigned, unsigned, void*, void**, void**);

extern "C" cudaError_t cudaLaunchKernel(const void* /*kernel*/, dim3 grid, dim3 block,
                                        void** values, size_t shared, cudaStream_t stream) {
  cuLaunchKernel(&grid, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, values,
                 nullptr);
  return cudaSuccess;
}

extern "C" void through_both(unsigned blocks) {
  cudaLaunchKernel(reinterpret_cast<void*>(through_both), dim3(blocks), dim3(1), nullptr, 0,
                   nullptr);
}

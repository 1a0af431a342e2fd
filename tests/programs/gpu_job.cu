// What gpu_job.py needs besides the kernels of launches.cu.

#include <cuda_runtime.h>

#include <cassert>

__global__ void check(const float* values, float limit) {
  assert(values[threadIdx.x] < limit);  // line: check
}

// Only the last thread of the block fails its assertion.
extern "C" void check_values(const float* values) {
  check<<<1, 8>>>(values, 7.0F);
}

// The first number is 0, and stays so.
__global__ void spin(const volatile float* values) {
  while (values[0] == 0) {
  }
}

extern "C" void spin_on(const float* values) {
  spin<<<1, 1>>>(values);
}

extern "C" float* upload(const float* numbers, size_t size) {
  float* values = nullptr;
  if (cudaMalloc(&values, size) != cudaSuccess) return nullptr;
  return cudaMemcpy(values, numbers, size, cudaMemcpyHostToDevice) == cudaSuccess ? values
                                                                                  : nullptr;
}

extern "C" int download(float* numbers, const float* values, size_t size) {
  return cudaMemcpy(numbers, values, size, cudaMemcpyDeviceToHost);
}

// More kernels than those of launches.cu, whose names are hard to tell apart or to find.

#include "launches.cu"

template <class Tag>
__global__ void typed(float* values) {
  store(values, 0, 1.0F);
}

// The host knows this kernel by another name than the device does.
template <class Function>
__global__ void apply(float* values, Function function) {
  store(values, 0, function());
}

__global__ void fill(float* values) {
  store(values, 0, 0.0F);
}

const dim3 kGrid(7, 3, 2);
const dim3 kBlock(64, 4);

extern "C" void by_type(int which) {
  if (which == 0) typed<int><<<kGrid, kBlock>>>(nullptr);
  if (which == 1) typed<long><<<kGrid, kBlock>>>(nullptr);
}

void with_lambdas(int which) {
  if (which == 0) apply<<<kGrid, kBlock>>>(nullptr, [] __host__ __device__ { return 1.0F; });
  if (which == 1) apply<<<kGrid, kBlock>>>(nullptr, [] __host__ __device__ { return 2.0F; });
}

extern "C" void by_lambda(int which) {
  with_lambdas(which);
}

extern "C" void by_overload() {
  fill<<<kGrid, kBlock>>>(nullptr);
}

extern "C" void by_other_block() {
  fill<<<kGrid, dim3(32)>>>(nullptr, 2.0F);
}

// With no GPU these calls give no handles, so the variables have some ready.
extern "C" cudaGraphExec_t capture() {
  const auto stream = reinterpret_cast<cudaStream_t>(0x50);
  auto graph = reinterpret_cast<cudaGraph_t>(0x60);
  auto executable = reinterpret_cast<cudaGraphExec_t>(0x70);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  typed<int><<<kGrid, kBlock, 0, stream>>>(nullptr);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  return executable;
}

extern "C" void replay(cudaGraphExec_t executable) {
  cudaGraphLaunch(executable, cudaStreamLegacy);
}

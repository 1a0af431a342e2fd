// Stands in for NVIDIA's driver at a kernel's fault or hang. gpu_fault.py writes the dump.

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string_view>

namespace {

bool is_faulting = false;
std::atomic<int> waiting = 0;

[[noreturn]] void wait_for_kernel() {
  pthread_t thread{};
  if (is_faulting) pthread_create(&thread, nullptr, [](void*) -> void* { std::abort(); }, nullptr);
  ++waiting;
  // The real driver spins, unless it is told otherwise.
  for (const bool spins = std::getenv("DRIVER_SPINS") != nullptr;;) spins ? sched_yield() : pause();
}

}  // namespace

extern "C" int cuLaunchKernel(bool faults) {
  is_faulting = faults;
  const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  if (blocking && blocking == std::string_view("1")) wait_for_kernel();
  return 0;
}

extern "C" int cuCtxSynchronize() {
  wait_for_kernel();
}

extern "C" int waiting_threads() {
  return waiting;
}

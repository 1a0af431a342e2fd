// Work that Python threads hand to native ones.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

extern "C" int omp_get_thread_num();

namespace {

std::atomic<int> arrived = 0;

// The worker's name says whom it works for.
[[gnu::noinline]] void work(const char* name, const volatile int* data) {
  pthread_setname_np(pthread_self(), name);
  ++arrived;
  while (*data != -1) {
  }
}

}  // namespace

extern "C" int workers_at_work() {
  return arrived;
}

extern "C" void in_team(const char* name, const int* data) {
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) work(name, data);
}

extern "C" void finished_team() {
#pragma omp parallel num_threads(2)
  ++arrived;
}

extern "C" void in_own_thread(const char* name, const int* data) {
  const int copy = *data;
  std::thread([&] { work(name, &copy); }).join();
}

extern "C" void in_background(const char* name, const int* data) {
  std::thread(work, name, data).detach();
  pause();
}

// Native waits for hangs.py. Each function that takes a callback runs it while it holds something.

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <mutex>
#include <thread>

using Callback = void (*)();

namespace {

[[gnu::noinline]] int load_table(Callback callback) {
  callback();
  return 7;
}

struct Pool {
  std::mutex mutex;
  std::condition_variable changed;
  Callback task = nullptr;
  bool is_started = false;
};
Pool& pool() {
  static Pool* const only = new Pool;
  return *only;
}

void serve() {
  std::unique_lock lock(pool().mutex);
  for (;;) {
    pool().changed.wait(lock, [] { return pool().task != nullptr; });
    lock.unlock();
    pool().task();
    lock.lock();
    pool().task = nullptr;
    pool().changed.notify_all();
  }
}

void on_signal(int /*signal*/) {
  tzset();
}

}  // namespace

extern "C" {

int table_size(Callback callback) {
  static const int size = load_table(callback);  // line: static
  return size;
}

void initialize_once(Callback callback) {
  static std::once_flag flag;
  std::call_once(flag, callback);
}

void with_stream(Callback callback) {
  flockfile(stderr);
  callback();
  funlockfile(stderr);
}

void with_loader(Callback callback) {
  dl_iterate_phdr(
      [](dl_phdr_info* /*info*/, size_t /*size*/, void* data) {
        (*static_cast<Callback*>(data))();
        return 1;
      },
      static_cast<void*>(&callback));
}

// Runs the task in a thread that the library starts once.
void run_in_pool(Callback task) {
  std::unique_lock lock(pool().mutex);
  if (!pool().is_started) std::thread(serve).detach();
  pool().is_started = true;
  pool().task = task;
  pool().changed.notify_all();
  pool().changed.wait(lock, [] { return pool().task == nullptr; });
}

// tzset holds a lock while it opens the file that TZ names, which the caller makes a FIFO.
void read_time_zone() {
  std::signal(SIGUSR1, on_signal);
  tzset();
}

double parallel_sum(int count) {
  double sum = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += i;
  return sum;
}
}

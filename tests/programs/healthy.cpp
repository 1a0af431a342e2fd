// Native waits that last a while and then end.
#include <unistd.h>

#include <condition_variable>
#include <future>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace {

constexpr int kLongWait = 300'000;  // microseconds

// An initializer that throws runs again at the next call, so one variable serves a whole loop.
int fail_slowly() {
  usleep(kLongWait / 10);
  throw std::runtime_error("not yet");
}

}  // namespace

extern "C" {

void hold_mutexes() {
  static std::mutex outer;
  static std::recursive_mutex inner;
  const std::scoped_lock first(outer);
  const std::scoped_lock second(inner);
  usleep(kLongWait / 10);
}

int initialize_static() try {
  static const int value = fail_slowly();
  return value;
} catch (const std::runtime_error&) {
  return 0;
}

void initialize_once() {
  std::once_flag flag;
  const auto initialize = [&] { std::call_once(flag, usleep, kLongWait); };
  std::thread other(initialize);
  initialize();
  other.join();
}

void join_sleeper() {
  std::thread(usleep, kLongWait).join();
}

int await_future() {
  return std::async(std::launch::async, usleep, kLongWait).get();
}

void await_notification() {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_done = false;
  const std::jthread worker([&] {
    usleep(kLongWait);
    const std::scoped_lock lock(mutex);
    is_done = true;
    changed.notify_one();
  });
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return is_done; });
}

// The other threads wait at the region's barrier for the slow one.
int uneven_region() {
  int sum = 0;
#pragma omp parallel for num_threads(3) reduction(+ : sum)
  for (int part = 0; part < 3; ++part) {
    if (part == 2) usleep(kLongWait);
    sum += part;
  }
  return sum;
}
}

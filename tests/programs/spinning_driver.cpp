// Stands in for a GPU driver that waits by polling. Built without symbols, it has other frames at
// each look.
#include <ctime>

namespace {

volatile int done;

__attribute__((noinline)) int read_semaphore() {
  int sum = 0;
  for (int i = 0; i < 40; ++i) sum += done;
  return sum;
}

__attribute__((noinline)) int poll_channel() {
  int sum = read_semaphore();
  for (int i = 0; i < 30; ++i) sum += done;
  return sum;
}

__attribute__((noinline)) void check_deadline() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  done = 0;
}

}  // namespace

extern "C" int synchronize(volatile char* has_entered) {
  *has_entered = 1;
  while (poll_channel() == 0) check_deadline();
  return done;
}

// Two threads take two mutexes in opposite orders. The test links this statically.

#include <barrier>
#include <cstdio>
#include <mutex>
#include <thread>

int main() {
  std::mutex first;
  std::mutex second;
  std::barrier both_hold_one(2);
  std::thread other([&] {
    const std::scoped_lock held(second);
    both_hold_one.arrive_and_wait();
    const std::scoped_lock wanted(first);
  });
  const std::scoped_lock held(first);
  both_hold_one.arrive_and_wait();
  std::puts("stopped");
  std::fflush(stdout);
  const std::scoped_lock wanted(second);
  other.join();
}

// A library that ends the process when it meets an error, as Fortran's STOP does.
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

extern "C" {

__attribute__((noinline)) void give_up(int status) {
  std::exit(status);
}

void solve(int status) {
  give_up(status);
}

void solve_in_thread(int status) {
  const auto work = [](void* code) -> void* { _exit(*static_cast<int*>(code)); };
  pthread_t thread{};
  pthread_create(&thread, nullptr, work, &status);
  pthread_join(thread, nullptr);
}
}

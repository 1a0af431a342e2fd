// Errors that a sanitizer reports.

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

namespace {

volatile int shared;
int is_written;

void* write_shared(void*) {
  shared = 1;
  __atomic_store_n(&is_written, 1, __ATOMIC_RELAXED);
  return nullptr;
}

}  // namespace

extern "C" {

void overflow(int index) {
  volatile int* row = static_cast<int*>(malloc(10 * sizeof(int)));
  row[index] = 1;  // line: overflow
}

void free_twice(int) {
  void* volatile block = malloc(8);
  free(block);
  free(block);  // line: free_twice
}

void write_to(long address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *reinterpret_cast<volatile int*>(address) = 1;  // line: write_to
}

int add(int number) {
  return number + __INT_MAX__;  // line: add
}

void race(int) {
  pthread_t thread;
  pthread_create(&thread, nullptr, write_shared, nullptr);
  while (!__atomic_load_n(&is_written, __ATOMIC_RELAXED)) usleep(1000);
  shared = 2;  // line: race
  pthread_join(thread, nullptr);
}

void leave(int status) {
  _exit(status);
}
}

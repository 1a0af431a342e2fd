// Ways to crash and to deadlock, for ctypes.

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cassert>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

std::array<std::mutex, 3> mutexes;
std::atomic<int> calls{0};
sigjmp_buf recovery;

struct OutOfCheese : std::exception {
  const char* what() const noexcept override { return "no cheese left"; }
};

[[gnu::constructor]] void initialise_faults() {
  if (std::getenv("FAULT_AT_LOAD"))
    *reinterpret_cast<volatile int*>(calls.load() + 8) = 1;  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

struct Base {
  Base() { run(this); }
  virtual ~Base() = default;
  static void run(Base* self) {
    Base* volatile unknown = self;
    unknown->work();
  }
  virtual void work() = 0;
};

struct Derived : Base {
  void work() override { ++calls; }
};

extern "C" {

[[gnu::noinline]] void write_to(volatile int* place) {
  *place = 1;
}

[[gnu::noinline]] void overflow(int depth) {
  std::array<volatile char, 1000> room{};
  if (depth >= 0) overflow(depth + 1);
  calls += room[0];
}

void measure(const char* text) {
  calls += static_cast<int>(std::strlen(text));
}

void call_pure() {
  const Derived derived;
}

// All callers fault at once.
void write_together(int count) {
  ++calls;
  while (calls < count) {
  }
  write_to(nullptr);
}

void trap() {
  __builtin_trap();
}

int divide(int a, int b) {
  return a / b;
}

void check_positive(int count) {
  assert(count > 0);
}

void free_twice() {
  void* volatile block = std::malloc(24);
  std::free(block);
  std::free(block);
}

void throw_one(int kind) {
  if (kind == 0) throw std::out_of_range("row 7 of 3");
  if (kind == 1) throw OutOfCheese();
  if (kind == 2) throw "plain words";  // NOLINT(misc-throw-by-value-catch-by-reference)
  if (kind == 3) std::rethrow_exception(std::make_exception_ptr(std::runtime_error("again")));
  if (kind == 5) throw std::string("short");
  if (kind == 6) throw std::string("a text that is too long to fit into the object");
  const std::thread unjoined([] {});
}

void throw_and_catch(int kind) {
  try {
    throw_one(kind);
  } catch (...) {
    ++calls;
  }
}

// As a JVM or a garbage collector does.
void fault_and_survive() {
  const auto before = std::signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); });
  if (sigsetjmp(recovery, 1) == 0) write_to(nullptr);
  std::signal(SIGSEGV, before);
}

void lock(int which) {
  mutexes.at(static_cast<size_t>(which)).lock();
}

void unlock(int which) {
  mutexes.at(static_cast<size_t>(which)).unlock();
}

void join(pthread_t thread) {
  pthread_join(thread, nullptr);
}

// So that it can be imported as a module.
void* PyInit_faults() {
  write_to(nullptr);
  return nullptr;
}
}

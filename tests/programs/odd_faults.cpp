// Crashes that look like another kind of crash, for ctypes.

#include <alloca.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <cassert>
#include <cfenv>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <thread>

extern "C" void* __abort_msg;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace {

sigjmp_buf recovery;
volatile int64_t minus_one = -1;
volatile int zero = 0;

[[gnu::noinline]] void fail() {
  throw std::runtime_error("no more data");
}

[[gnu::noinline]] void write_upward(volatile char* from) {
  for (;; ++from) *from = *from;
}

}  // namespace

extern "C" {

void in_catch_block(int what) {
  try {
    throw std::logic_error("handled");
  } catch (const std::exception&) {
    if (what == 0) const std::thread unjoined([] { pause(); });
    if (what == 1) std::abort();
    if (what == 2) fail();
    throw;
  }
}

void leave_noexcept() noexcept {  // NOLINT(bugprone-exception-escape)
  void (*volatile unknown)() = fail;
  unknown();
}

void rethrow_nothing() {
  throw;
}

void exit_through_noexcept() noexcept {
  void (*volatile unknown)(void*) = pthread_exit;
  unknown(nullptr);
}

void survive_an_assert() {
  const auto before = std::signal(SIGABRT, [](int) { siglongjmp(recovery, 1); });
  if (sigsetjmp(recovery, 1) == 0) assert(zero);
  std::signal(SIGABRT, before);
}

void abort_with_message_at(void* message) {
  std::signal(SIGABRT, [](int) { __abort_msg = static_cast<char*>(nullptr) + zero; });
  zero = static_cast<int>(reinterpret_cast<intptr_t>(message));
  assert(!message);
}

double trap_product(double a, double b) {
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID);
  const volatile double late = a;
  return late * b;
}

double trap_quotient(double a, double b) {
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_DIVBYZERO);
  const volatile double late = a;
  return late / b;
}

double trap_x87(double a) {
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_DIVBYZERO);
  const volatile long double late = a;
  return static_cast<double>(late / zero);
}

int divide_by_register(int a, int b) {
  return a / b;
}

// These have the divisor in memory, in the instruction itself.
int divide_by_item(int a, const int* divisors, int64_t index) {
  asm volatile("cltd; idivl %1" : "+a"(a) : "m"(divisors[index + 1]) : "edx");
  return a;
}

int64_t divide_by_global() {
  int64_t a = INT64_MIN;
  asm volatile("cqto; idivq %1" : "+a"(a) : "m"(minus_one) : "rdx");
  return a;
}

void allocate(size_t size) {
  *static_cast<volatile char*>(alloca(size)) = 1;
}

void large_array() {
  std::array<volatile char, size_t{64} << 20> room;  // NOLINT(*-member-init)
  room[0] = 1;
}

void lose_the_stack(uintptr_t address) {
  asm volatile("mov %0, %%rsp; push %%rax" : : "r"(address));
}

// On a coroutine's stack, writes upward from a local variable, or into the page below the stack.
void stray_on_small_stack(bool upward) {
  constexpr size_t kPage = 4096;
  constexpr size_t kSize = 12 * kPage;
  static char* guard = static_cast<char*>(
      mmap(nullptr, kSize + (2 * kPage), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(guard + kPage, kSize, PROT_READ | PROT_WRITE);
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {guard + kPage, 0, kSize};
  const auto overrun = +[] {
    char first = 0;
    write_upward(&first);
  };
  makecontext(&context, upward ? overrun : +[] { write_upward(guard); }, 0);
  setcontext(&context);
}

void halt() {
  asm volatile("hlt");
}

void return_to(uintptr_t address) {
  asm volatile("push %0; push %0; ret" : : "r"(address));
}

void fault_in_a_handler() {
  std::signal(SIGALRM, [](int) { write_upward(nullptr); });
  ualarm(1000, 0);
  while (zero == 0) {
  }
}

// Says that it runs only once it makes no more system calls.
void spin(volatile char* running) {
  for (;;) *running = 1;
}
}

// A library that knows nothing of Python, for ctypes and cffi to misuse.

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iterator>

namespace {

void (*listener)(int) = nullptr;
long* volatile no_table = nullptr;
struct sigaction earlier;

}  // namespace

extern "C" {

void set_listener(void (*function)(int)) {
  listener = function;
}

int emit(int level) {
  listener(level);
  return level;
}

// `low` is the low half of the address, which decides whether a C int extends it with ones.
long* open_table(unsigned low) {
  const unsigned long high = (reinterpret_cast<unsigned long>(&listener) >> 32) - 2;
  void* wanted = reinterpret_cast<void*>((high << 32) | low);  // NOLINT(performance-no-int-to-ptr)
  auto* table = static_cast<long*>(mmap(wanted, 4096, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
  table[2] = 7;
  return table;
}

long* open_on_heap() {
  return static_cast<long*>(std::calloc(8, sizeof(long)));
}

long count_rows(const long* table) {
  return table[2];
}

void fill(volatile char* data, long count, long step) {
  for (long i = 0; i < count; ++i) data[i * step] = 0x41;
}

void release(void* block) {
  std::free(block);
}

void churn() {
  for (size_t size = 2000; size < 100'000; size += 1000) {
    void* volatile block = std::malloc(size);
    std::free(block);
  }
}

// Each handler ends the process in the way that its number picks. The next number picks
// the first again, on the alternate stack.
void handle_faults(int way) {
  static void (*const kHandlers[])(int) = {
      [](int number) {
        signal(number, SIG_DFL);
        raise(number);
      },
      [](int) { abort(); },
      [](int number) {
        signal(number, SIG_DFL);
        kill(getpid(), number);
      },
      [](int number) {
        sigaction(number, &earlier, nullptr);
        raise(number);
      },
      [](int) { count_rows(no_table); },
      [](int number) { signal(number, SIG_DFL); },
      [](int) { _exit(3); },
  };
  struct sigaction action = {};
  action.sa_handler = kHandlers[way % std::size(kHandlers)];
  action.sa_flags = way == std::size(kHandlers) ? SA_ONSTACK : 0;
  sigaction(SIGSEGV, &action, way == 3 ? &earlier : nullptr);
}
}

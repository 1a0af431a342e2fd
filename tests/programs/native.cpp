// The native half of the test programs. They load it with ctypes, so one build serves every Python.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <string>
#include <string_view>
#include <vector>

using Callback = void (*)();

namespace {

std::atomic<int> parked{0};
// Work after a call keeps the compiler from making it a jump.
std::atomic<int> calls{0};
int* volatile nowhere = nullptr;
volatile Callback nothing = nullptr;
Callback signal_callback = nullptr;

template <class Function>
Function* python_function(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, name));
}

}  // namespace

namespace geometry {

struct Grid {
  [[gnu::always_inline]] static void store(int* cell) {
    *cell = 1;  // line: store
  }
};

namespace {
[[gnu::always_inline]] inline void fill(int* cell) {
  Grid::store(cell);  // line: fill
}
}  // namespace

template <class Table>
[[gnu::noinline]] std::vector<Table> rasterize(const Table& table) {
  fill(nowhere);  // line: rasterize
  return {table};
}

}  // namespace geometry

extern "C" {

// Writes down the truth. Then crashes, or says so and waits until its input is closed.
[[gnu::noinline]] void stop_here(const char* truth) {
  const char* path = std::getenv("PYEXT_TRUTH");
  if (FILE* file = path ? std::fopen(path, "w") : nullptr) {
    std::fputs(truth, file);
    std::fclose(file);
  }
  const char* mode = std::getenv("PYEXT_STOP");
  if (mode && std::string_view(mode) == "crash") *nowhere = 1;  // line: stop_here
  std::puts("stopped");
  std::fflush(stdout);
  while (std::getchar() != EOF) ++calls;
}

[[gnu::noinline]] void park() {
  ++parked;
  for (;;) ::pause();
}

void wait_until_parked(int count) {
  while (parked < count) ::usleep(1000);
}

[[gnu::noinline]] void call_back(Callback callback) {
  callback();
  ++calls;
}

[[gnu::noinline]] void call_back_again(Callback callback) {
  callback();
  calls += 2;
}

[[gnu::noinline]] void* native_thread_main(void* callback) {
  pthread_setname_np(pthread_self(), "native-worker");
  reinterpret_cast<Callback>(callback)();
  ++calls;
  return nullptr;
}

void start_thread(Callback callback) {
  pthread_t thread{};
  pthread_create(&thread, nullptr, native_thread_main, reinterpret_cast<void*>(callback));
}

// Called with the GIL held. Returns it only after `waiter`, which asks for it, has gone to sleep.
[[gnu::noinline]] void hold_gil_against(Callback waiter, const char* truth) {
  static std::atomic<pid_t> tid{0};
  static Callback callback = nullptr;
  callback = waiter;
  start_thread([] {
    tid = static_cast<pid_t>(::syscall(SYS_gettid));
    callback();
  });
  for (char state = 0; state != 'S'; ::usleep(1000)) {
    const std::string path = "/proc/self/task/" + std::to_string(tid) + "/stat";
    FILE* file = std::fopen(path.c_str(), "r");
    if (!file) continue;
    if (std::fscanf(file, "%*s %*s %c", &state) != 1) state = 0;
    std::fclose(file);
  }
  stop_here(truth);
  ++calls;
}

[[gnu::noinline]] void on_signal(int /*signal*/) {
  signal_callback();
  ++calls;
}

// The handler runs on a stack of its own. Debuggers pass this signal on without stopping.
[[gnu::noinline]] void call_back_in_handler(Callback callback) {
  signal_callback = callback;
  static std::array<char, size_t{1} << 20> memory;
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGALRM, &action, nullptr);
  std::raise(SIGALRM);
  ++calls;
}

[[gnu::noinline]] void call_null() {
  nothing();
  ++calls;
}

[[gnu::noinline]] void crash_inlined() {
  geometry::rasterize(std::map<std::string, std::vector<int>>());  // line: crash_inlined
  ++calls;
}

[[gnu::noinline]] void crash_in_libc() {
  calls += static_cast<int>(std::strlen(reinterpret_cast<char*>(nowhere)));
}

[[gnu::noinline]] void recurse_odd(int depth);

[[gnu::noinline]] void recurse_even(int depth) {
  if (depth >= 0) recurse_odd(depth + 1);
  ++calls;
}

[[gnu::noinline]] void recurse_odd(int depth) {
  if (depth >= 0) recurse_even(depth + 1);
  calls += 2;
}

[[gnu::noinline]] void walk_tree(uint64_t seed);

[[gnu::noinline]] void walk_left(uint64_t seed) {
  walk_tree(seed);
  ++calls;
}

[[gnu::noinline]] void walk_right(uint64_t seed) {
  walk_tree(seed);
  calls += 2;
}

// Recursion with no cycle.
[[gnu::noinline]] void walk_tree(uint64_t seed) {
  if (seed == 0) return;
  seed = (seed * 6364136223846793005U) + 1442695040888963407U;
  (seed >> 63 ? walk_left : walk_right)(seed);
  ++calls;
}

// Calls through generated code that has no unwind information.
[[gnu::noinline]] void call_back_through_jit(Callback callback, bool frame_pointer) {
#ifdef __aarch64__
  // stp x29, x30, [sp, -48]!; mov x29, sp (or: mov x29, 0); blr x0; ldp x29, x30, [sp], 48; ret
  const auto code = std::bit_cast<std::array<uint8_t, 20>>(std::array<uint32_t, 5>{
      0xa9bd7bfd, frame_pointer ? 0x910003fd : 0xd280001d, 0xd63f0000, 0xa8c37bfd, 0xd65f03c0});
#else
  // push rbp; mov rbp, rsp (or: xor rbp, rbp); call rdi; pop rbp; pop rcx; jmp rcx
  // It has no return instruction, so the code does not tell where its return address is.
  const auto code =
      frame_pointer
          ? std::to_array<uint8_t>({0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0x59, 0xff, 0xe1})
          : std::to_array<uint8_t>({0x55, 0x48, 0x31, 0xed, 0xff, 0xd7, 0x5d, 0x59, 0xff, 0xe1});
#endif
  void* page = ::mmap(nullptr, code.size(), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::ranges::copy(code, static_cast<uint8_t*>(page));
  __builtin___clear_cache(static_cast<char*>(page), static_cast<char*>(page) + code.size());
  reinterpret_cast<void (*)(Callback)>(page)(callback);
  ++calls;
}

// Called with the GIL held.
[[gnu::noinline]] void run_in_subinterpreter(const char* code) {
  const auto swap = python_function<void*(void*)>("PyThreadState_Swap");
  void* outer = swap(nullptr);
  void* inner = python_function<void*()>("Py_NewInterpreter")();
  python_function<int(const char*, void*)>("PyRun_SimpleStringFlags")(code, nullptr);
  python_function<void(void*)>("Py_EndInterpreter")(inner);
  swap(outer);
  ++calls;
}

void stop_in_vfork() {
  // NOLINTBEGIN(bugprone-unsafe-functions): the child has to wait, to keep its parent asleep.
  if (::vfork() == 0) {
    stop_here("");
    ::_exit(0);
  }
  // NOLINTEND(bugprone-unsafe-functions)
}

// The kernel's vDSO writes the time, and faults.
[[gnu::noinline]] void crash_in_vdso() {
  ::time(reinterpret_cast<time_t*>(nowhere + 2));
  ++calls;
}
}

#pragma once

#include <cstdint>

#include "platform/runtime/c_runtime.h"

// The GNU C library. Where it describes a structure to debuggers, pyext reads the offset from the
// target. tests/unit/runtime_test.cpp checks all else against the real library.
namespace pyext::glibc {

// The start of a pthread_mutex_t, and so of a std::mutex.
struct Mutex {
  int lock = 0;
  uint32_t count = 0;
  int owner = 0;  // a thread id in the target's pid namespace; 0 for an instant after locking
  uint32_t users = 0;
  int kind = 0;
};

// The value on which a thread sleeps that waits for one of glibc's internal locks.
inline constexpr uint64_t kContendedLock = 2;
// Whether a pthread_once_t with this value has an initializer running. The higher bits count forks.
inline bool is_once_running(uint64_t value) {
  return (value & 3) == 1;
}

// Whether a file of this name is one of glibc's libraries.
bool is_own_file(std::string_view name);

std::unique_ptr<CRuntime> make_runtime(Memory& memory, FindRuntimeSymbol find_symbol);

}  // namespace pyext::glibc

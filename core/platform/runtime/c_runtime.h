#pragma once

// The private structures of a target's C library: its threads, mutexes and thread-local storage.
//
// The runtime is chosen from the names of the libraries that the target has loaded. CRuntime itself
// stands for one that pyext does not know, and answers every question with "unknown". glibc.cpp
// and musl.cpp override those answers. To add a C library, write such a file and extend
// make_c_runtime().

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/arch/registers.h"
#include "platform/memory/memory.h"

namespace pyext {

class CRuntime {
 public:
  virtual ~CRuntime() = default;

  // What pyext cannot tell about a process with this C library, as a sentence; empty if nothing.
  virtual std::string limits() { return ""; }

  // A thread's pthread_t; null if it is not known.
  virtual Address pthread(const Registers& thread);
  // The kernel's id of a thread, in the target's own pid namespace.
  virtual std::optional<int> thread_id(Address /*pthread*/) { return std::nullopt; }
  // Whether a thread that sleeps on the futex `word` may be joining the thread `pthread`.
  virtual bool is_join_futex(Address /*word*/, Address /*pthread*/) { return false; }
  // Whether the thread has called pthread_exit(), or has been cancelled.
  virtual bool is_exiting(Address /*pthread*/) { return false; }
  // The thread_id() of the thread that holds the pthread_mutex_t whose futex is `word`.
  virtual std::optional<int> mutex_owner(Address /*word*/) { return std::nullopt; }
  // The pthread_t of the thread that holds the lock of a FILE, if `word` is the futex of one.
  virtual Address stream_lock_owner(Address /*word*/) { return {}; }

  // What the library last printed before it called abort(); empty if there is nothing.
  virtual std::string abort_message() { return ""; }

  // Where a thread has the thread-local block of a library; null if the thread has not used it.
  // `link_map` is the address of the library's entry in the loader's list.
  virtual Address thread_local_block(const Registers& /*thread*/, Address /*link_map*/) {
    return {};
  }
};

// Finds a symbol in the libraries of the C runtime. Local symbols cost a pass over a table.
using FindRuntimeSymbol =
    std::function<std::optional<Address>(std::string_view name, bool local_too)>;

// `libraries` are the file names of the target's libraries.
std::unique_ptr<CRuntime> make_c_runtime(std::span<const std::string_view> libraries,
                                         Memory& memory, FindRuntimeSymbol find_symbol);

// Whether a file of this name is a C library, its loader, its thread library, or the vDSO.
bool is_c_runtime_file(std::string_view name);

// The file names that dynamic loaders have, for a debugger that must name them before they load.
std::vector<std::string> loader_file_names();

}  // namespace pyext

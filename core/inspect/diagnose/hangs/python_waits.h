#pragma once

#include <optional>

#include "inspect/diagnose/hangs/python_locks.h"

namespace pyext::diagnose {

// What a thread waits for that sleeps in the interpreter's own code: by the frames of the standard
// library's threading, queue, importlib and concurrent.futures, or else by the lock itself.
class PythonWaits {
 public:
  PythonWaits(Stop& stop, const Threads& threads)
      : stop_(stop), threads_(threads), locks_(stop, threads) {}

  // `word` is the futex. Nothing if the thread sleeps for ever on purpose.
  std::optional<Wait> wait_of(const ThreadStack& thread, Address word);

 private:
  cpython::Types& types() { return stop_.values().types(); }

  const ThreadStack* thread_named(cpython::Object ident);
  std::optional<Wait> for_thread(const Frame& frame);
  std::optional<Wait> for_import(const ThreadStack& thread, const Frame& frame);
  std::optional<Wait> for_condition(const ThreadStack& thread, const Frame& frame);

  Stop& stop_;
  const Threads& threads_;
  PythonLocks locks_;
};

// Whether the thread is the main one at the end of the program, where it joins all others that are
// no daemons.
bool joins_at_exit(const ThreadStack& thread);

// Whether it waits in the standard library's own pools, queues or exit, which no handler of a
// signal is meant to wake.
bool is_standard_helper(const ThreadStack& thread);

}  // namespace pyext::diagnose

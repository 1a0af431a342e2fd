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

  // Whether a program could use such a wait to sleep until it is told to stop.
  bool may_be_asleep(const ThreadStack& thread, const Wait& wait);
  // Whether the program's Python code reacts to a signal: by a handler, or by catching
  // KeyboardInterrupt.
  Wait::Signal waking_by_signal();

 private:
  cpython::Types& types() { return stop_.values().types(); }

  Wait for_pool_result() const;
  bool catches_interrupt(const ThreadStack& thread);
  std::optional<Wait> for_thread(const Frame& frame);
  std::optional<Wait> for_import(const ThreadStack& thread, const Frame& frame);
  std::optional<Wait> for_condition(const ThreadStack& thread, const Frame& frame);

  Stop& stop_;
  const Threads& threads_;
  PythonLocks locks_;
  std::optional<Wait::Signal> waking_;
};

// Whether the thread is the main one at the end of the program, where it joins all others that are
// no daemons.
bool joins_at_exit(const ThreadStack& thread);

}  // namespace pyext::diagnose

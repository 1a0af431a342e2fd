#pragma once

#include <map>
#include <optional>

#include "inspect/diagnose/hangs/threads.h"

namespace pyext::diagnose {

// The objects of the interpreter in which a thread can sleep: Lock, RLock, SimpleQueue, buffered
// files, and the semaphores of multiprocessing.
class PythonLocks {
 public:
  PythonLocks(Stop& stop, const Threads& threads) : stop_(stop), threads_(threads) {}

  // Whether a thread that sleeps on the futex `word` waits for this Lock.
  bool is_awaited(cpython::Object lock, const ThreadStack& thread, Address word);
  // Nothing if no such object is found.
  std::optional<Wait> wait_of(const ThreadStack& thread, Address word);

  // The innermost Python frame outside the modules that build on locks; null if there is none.
  static const Frame* calling_frame(const ThreadStack& thread);
  // The variable through which the thread's own code reaches an object, such as "self.lock". Empty
  // if none is found.
  const std::string& name_of(cpython::Object object, const ThreadStack& thread);
  // "the Lock `self.lock`", or else "the Lock at 0x7f3a".
  std::string describe(std::string_view type, cpython::Object object, const ThreadStack& thread);

 private:
  struct Found {
    cpython::Object object;
    Address field;  // that is the lock, or points to it
  };

  cpython::Types& types() { return stop_.values().types(); }
  Memory& memory() { return stop_.process().memory(); }

  Address lock_behind(const ThreadStack& thread, Address word);
  std::optional<Found> find_object(const ThreadStack& thread, Address lock);
  bool has_field_at(cpython::Object object, Address field);
  Wait plain_lock(cpython::Object lock, const ThreadStack& thread);
  bool may_be_handed_over(cpython::Object lock, int holder);
  std::vector<cpython::Object> locks_in_with_blocks(const ThreadStack& thread);
  std::string search_name(cpython::Object object, const Frame& frame);

  Stop& stop_;
  const Threads& threads_;
  bool knows_holders_ = false;
  std::multimap<Address, int> holders_;  // of Locks, by the `with` blocks
  std::map<Address, std::string> names_;
};

}  // namespace pyext::diagnose

#pragma once

#include <map>
#include <span>

#include "inspect/diagnose/hangs/wait.h"
#include "inspect/values/stop.h"

namespace pyext::diagnose {

// The threads of a stop, by the names that locks record for their owners.
class Threads {
 public:
  Threads(Stop& stop, const ProcessStacks& stacks);

  const std::vector<ThreadStack>& all() const { return stacks_.threads; }
  bool is_main(const ThreadStack& thread) const { return thread.tid == stacks_.pid; }

  // Null if there is none.
  const ThreadStack* with_pthread(Address pthread) const;
  // The thread whose end a futex on this word announces; null if there is none.
  const ThreadStack* joined_through(Address word) const;

  // A wait for a lock that records its owner: by its pthread_t, or by its id in the target's own
  // pid namespace. If no thread is that owner, and all are known, nobody can end the wait.
  Wait wait_for_pthread(std::string thing, Address owner) const;
  Wait wait_for_id(std::string thing, int owner) const;

  // Whether the thread runs only the interpreter and the C library within its innermost Python
  // frame.
  bool is_in_interpreter(const ThreadStack& thread) const;

 private:
  Stop& stop_;
  const ProcessStacks& stacks_;
  std::map<Address, const ThreadStack*> by_pthread_;
};

// A thread's frames within its innermost Python frame.
std::span<const Frame> inner_native_frames(const ThreadStack& thread);
// The innermost frames, as long as they are the C library's.
std::span<const Frame> c_library_frames(std::span<const Frame> frames);
// The innermost of the inner native frames that is not in the C or C++ library or the interpreter.
// Null if there is none.
const Frame* library_frame(const ThreadStack& thread);
bool has_frame_in(const ThreadStack& thread, std::string_view library);
// The same, or else its stack does not show yet what it is for.
bool may_work_for(const ThreadStack& thread, std::string_view library);
// False for the main thread, and for those that Python started.
bool is_started_by_native_code(const ThreadStack& thread);

}  // namespace pyext::diagnose

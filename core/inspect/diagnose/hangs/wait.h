#pragma once

// This folder finds deadlocks in three steps:
//
//   waits.h        says what each thread waits for, and who can end that wait.
//   wait_graph.h   finds the threads that only wait for each other.
//   deadlock.h     puts that into words. job_deadlock.h does the same across processes, from what
//                  kernel_waits.h has read.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// A wait with no time limit.
struct Wait {
  enum class Releaser : uint8_t {
    kAnyThread,   // of this process, as for a condition, or a lock with no known owner
    kOwners,      // any one of `owners`
    kNobody,      // its owner does not exist
    kAnyProcess,  // that shares the thing
  };

  std::string thing;  // "the mutex at 0x7f3a"; empty for the end of its owner
  Releaser releaser = Releaser::kAnyThread;
  std::vector<int> owners;
  std::string_view relation = "holds";  // completes "which thread 7"
  // Whether it waits for something to happen, as an idle thread does, and not for a lock.
  bool is_for_event = false;
  // Whether the program's own handler of a signal could end it, as by setting an Event.
  bool may_end_by_signal = false;
  bool is_for_queued_task = false;  // and `owners` are the threads of its pool
  bool is_inferred = false;         // the owner is not recorded, and follows from the stacks
  std::string library;              // the path of the native library whose code waits, if any
  std::string_view remedy;

  static Wait for_owner(std::string thing, int tid) {
    return {std::move(thing), Releaser::kOwners, {tid}};
  }
  static Wait for_event(std::string thing) {
    return {.thing = std::move(thing), .is_for_event = true};
  }
};

inline constexpr std::string_view kTheGil = "the GIL";
inline constexpr std::string_view kGilRemedy =
    "Release the GIL before waiting, as Py_BEGIN_ALLOW_THREADS or gil_scoped_release does.";
inline constexpr std::string_view kDeadlock = "deadlock";  // the kind of all findings here

}  // namespace pyext

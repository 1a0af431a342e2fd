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
  enum class Kind : uint8_t {
    kLock,
    kGil,
    kInitialization,  // of a static variable, or by call_once
    kJoin,
    kRunningTask,  // a future's
    kQueuedTask,   // the same, and `owners` are the threads of its pool
    kEvent,        // anything else that another thread must do, which idle threads wait for too
  };
  enum class Releaser : uint8_t {
    kAnyThread,   // of this process, as for a condition, or a lock with no known owner
    kOwners,      // any one of `owners`
    kNobody,      // its owner does not exist
    kAnyProcess,  // that shares the thing
  };
  // Whether the program may mean to sleep until a signal comes.
  enum class Signal : uint8_t { kCannotEndIt, kMightEndIt, kCanEndIt };

  std::string thing;  // for the text: "the mutex at 0x7f3a"
  Kind kind = Kind::kLock;
  Releaser releaser = Releaser::kAnyThread;
  std::vector<int> owners;
  Signal signal = Signal::kCannotEndIt;
  bool is_inferred = false;  // the owner is not recorded, and follows from the stacks
  std::string library;       // the path of the native library whose code waits, if any
  std::string_view remedy;

  bool is(Kind other) const { return kind == other; }

  static Wait for_owner(std::string thing, int tid, Kind kind = Kind::kLock) {
    return {std::move(thing), kind, Releaser::kOwners, {tid}};
  }
  static Wait for_join(int tid) { return for_owner("a join", tid, Kind::kJoin); }
  static Wait for_event(std::string thing) { return {std::move(thing), Kind::kEvent}; }
};

inline constexpr std::string_view kGilRemedy =
    "Release the GIL before waiting, as Py_BEGIN_ALLOW_THREADS does.";
inline constexpr std::string_view kDeadlock = "deadlock";  // the kind of all findings here

}  // namespace pyext

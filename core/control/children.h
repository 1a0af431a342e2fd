#pragma once

// Follows the children of a debugged process, or says that it does not.
//
// A debugger that follows every child is slow and noisy, and stops whenever one ends. So pyext
// keeps hidden breakpoints in the C library, and tells the debugger about each child in advance:
//
//   fork, vfork, posix_spawn   Decides whether the child is to be followed (child_programs.h).
//   execve, in a child         Releases the child if its next program is no Python.
//   _exit, in a child          Releases the child, so that it ends unseen.
//   kill                       Releases a child that is about to get SIGTERM or SIGKILL.
//
// A debugger cannot detach while it handles a breakpoint. Until it has, the thread is *held*: it is
// sent to a jump that leads back to the function's first instruction. That loop needs no debugger,
// and ends as soon as the breakpoint is gone.

#include <chrono>
#include <map>
#include <string_view>
#include <vector>

#include "control/host.h"

namespace pyext::control {

inline constexpr std::string_view kChildNotFollowed =
    "The program starts a child process, in which no breakpoint will hit. To follow children, use "
    "`pyext gdb`, or `set pyext follow-children on` in gdb.";

// What all processes of a job know about children that are starting. The debugger expects one kind
// of birth at a time, so a thread that needs another kind is held until these calls have returned.
struct Births {
  struct Call {
    int tid = 0;
    Address returns_to;
    std::chrono::steady_clock::time_point began;
  };

  std::map<int, std::vector<Call>> calls;  // by the debugger's number for the process
  Birth kind = Birth::kNone;
  bool has_told = false;  // the user, in this run, of a child that is not followed
};

// One process's share of that work.
class ChildWatch {
 public:
  ChildWatch(Births& births, DebuggedProcess process) : births_(births), process_(process) {}

  // `has_requests` says whether pyext itself has anything to stop at.
  void update(Host& host, bool has_requests);
  void add_traps(std::vector<Address>& out) const;
  bool has_trap(Address pc) const;
  // The selected thread is at one of those. It never stops there.
  Action on_trap(Address pc, bool has_requests, Host& host);
  void program_ended(Host& host);

 private:
  // Those that start a child come first.
  enum class Function : uint8_t { kFork, kVfork, kSpawn, kExec, kExit, kKill };

  void find_functions(Process& process);
  static Birth birth_at(Function function, const Registers& registers, Host& host);
  Action on_birth(Function function, const Registers& registers, bool has_requests, Host& host);
  void on_return(Address pc, Host& host);
  void end_births_if_idle(Host& host);
  static bool release_children(Function function, const Registers& registers, Host& host);
  void hold(Address pc, Host& host);

  Births& births_;
  DebuggedProcess process_;
  ChildPolicy policy_ = ChildPolicy::kIgnore;
  bool is_wanted_ = false;
  bool has_followed_ = false;  // a child of this process
  std::map<Address, Function> functions_;
  Address plain_fork_;  // one that runs no handlers, if there is one
  Address jump_;        // for hold(); null until it is needed
};

}  // namespace pyext::control

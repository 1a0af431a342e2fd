#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/host.h"
#include "control/stub.h"

namespace pyext::control {

// Makes the target load pyext's agent, or check in with the debugger if the agent is there already.
//
// Python code can only be run at a safe point: where a thread holds the GIL and the interpreter's
// state is whole. There are two ways to one, and whichever comes first runs the stub of stub.h:
//
// - A hidden breakpoint where a thread enters the interpreter, or returns to it from native code.
//   pyext saves the pc on the thread's stack and points the pc at the stub. This way misses no
//   line.
// - A pending call, which reaches a loop of pure Python, and needs no debugger once it is queued.
//
// Each way takes effect with a single write. From then on the target finishes by itself, so the
// debugger may go at any moment. Running the stub once too often does no harm.
class Injector {
 public:
  enum class State : uint8_t {
    kIdle,
    kAimed,     // the hidden breakpoints wait for a thread
    kUnderWay,  // a thread runs the stub
  };

  State state() const { return state_; }
  // Chooses the places for the hidden breakpoints. It stays idle if no Python is loaded yet.
  void aim(Host& host);
  // The same, for news that concern only this thread. Returns false, and does nothing, if the
  // thread has no safe return.
  bool aim_at_thread(const ThreadStack& thread, Host& host);
  // Queues the pending call, and returns false if it cannot. All threads must stand still.
  bool queue_call(Host& host);
  // The agent has been reached.
  void withdraw();
  // The agent keeps the other threads waiting by itself. It has long work to do, in which each of
  // its calls would hit the breakpoints that wait for those threads.
  void forget_other_threads() { returns_.clear(); }

  void add_traps(std::vector<Address>& out) const;
  bool is_at_point(Address pc) const;
  // Whether this thread passes a hidden breakpoint before it runs any more Python.
  bool awaits(int tid) const { return state_ == State::kAimed && returns_.contains(tid); }
  // The selected thread is at one of the traps. If that is a safe point, the stub starts to run.
  void on_point(Host& host, Address pc);
  // Returns whether this trap is the stub's end.
  bool try_finish(Address pc);
  bool is_under_way() const { return state_ == State::kUnderWay; }

  // Whether the stub was there and is gone, with the program that it was in.
  bool has_lost_stub(Host& host) const {
    return stub_ && !stub_->is_intact(host.stop().process().memory());
  }
  // Null until the stub is in the target.
  Address function() const { return stub_ ? stub_->function() : Address(); }

 private:
  struct Return {
    Address pc;
    Address sp;
  };

  const Stub& stub(Host& host);

  std::set<Address> entries_;
  std::map<int, Return> returns_;  // by thread
  std::optional<Stub> stub_;
  State state_ = State::kIdle;
};

// The frame of the interpreter to which a thread's native code returns, if that is a safe point.
// `chains_handlers` says that this is a tail-calling build: each bytecode instruction runs in a
// function that jumps to the next one's, and the frame of the loop itself is never returned to.
const Frame* safe_return(const ThreadStack& thread, std::string_view interpreter,
                         bool chains_handlers);

}  // namespace pyext::control

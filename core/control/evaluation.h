#pragma once

// py-eval, for one process.
//
// A thread at a Python stop stands in the agent, and reads the settings as it goes on. If they have
// a request, it evaluates that (agent/evaluation.py) and sends the message "value" from the same
// place. pyext stops there, so to the user the thread has not moved.

#include <optional>
#include <string>

#include "control/agent_channel.h"
#include "inspect/values/parts.h"

namespace pyext::control {

// Only there does the agent serve a request.
bool is_at_python_stop(const ThreadStack& thread, Host& host);

// Where a value is stored, as the way that leads there from a frame. The agent goes that way
// itself: an address could be out of date by the time it runs.
struct Destination {
  enum class Start : uint8_t { kVariable, kGlobal, kExpression, kResult };

  Start start = Start::kVariable;
  std::string text;        // the name or the expression
  cpython::Object result;  // one that an earlier request has kept
  std::vector<Access> steps;
};

class Evaluation {
 public:
  enum class State : uint8_t {
    kIdle,
    kUnderWay,
    kInterrupted,  // the debugger has stopped meanwhile, and the agent is to give up
    kEnded,        // the thread stands at the message "value"
  };

  struct Request {
    std::string source;
    double seconds = 0;                      // 0 for no limit
    size_t length = 0;                       // of the result's text
    bool is_expression = false;              // so that a statement is an error
    bool keeps_result = false;               // alive, until the thread leaves its stop
    std::optional<Destination> destination;  // to which the result is assigned
  };

  State state() const { return state_; }
  bool is_unfinished() const { return state_ == State::kUnderWay || state_ == State::kInterrupted; }
  // Throws an Error if is_unfinished().
  void require_finished() const;
  // In the frame at this position of the selected thread's stack. Throws an Error unless the thread
  // is at a Python stop.
  void begin(const Request& request, const ThreadStack& thread, size_t position, Host& host);
  // The request could not be delivered.
  void withdraw() { state_ = State::kIdle; }

  // For the agent: a dict's items, in Python.
  std::string settings() const { return is_unfinished() ? settings_ : ""; }

  Action on_value(const Message& message);
  // The program has run to one of pyext's hidden breakpoints.
  void on_trap(Host& host);
  // Selects the user's frame again, or interrupts. Returns what to tell the user.
  std::string on_stopped(Host& host);

 private:
  void interrupt(Host& host) const;
  void select_again(Host& host) const;

  State state_ = State::kIdle;
  uint64_t serial_ = 0;
  std::string settings_;
  double seconds_ = 0;
  int tid_ = 0;
  Address pc_;  // of the stop
  Address debugger_frame_;
  Selection selection_;
};

}  // namespace pyext::control

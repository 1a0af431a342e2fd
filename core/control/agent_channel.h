#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "control/host.h"

// How pyext and its agent in the target talk.
//
// The agent notifies the debugger by calling the C library's `ctermid`, which programs have no use
// for, and on which pyext keeps a hidden breakpoint. The message is in the variables of the calling
// Python frame. One of those, `mailbox`, is a buffer for pyext's answer. If it stays empty, the
// agent knows that no debugger is listening. agent/debugger.py has the other half.
//
// Every answer is the whole of the settings, with a version that grows as they change. So pyext can
// answer any message of any thread alike, and the agent ignores an answer that has been overtaken.
namespace pyext::control {

inline constexpr std::string_view kNotifyFunction = "ctermid";
// The version of the messages and answers themselves. An agent that another release of pyext has
// left in the program gets no answer, and so removes its hooks.
inline constexpr std::string_view kAgentProtocol = "2";

struct Message {
  std::string kind;
  std::string numbers;
  std::string text;
};

class AgentChannel {
 public:
  enum class State : uint8_t {
    kUnused,   // there has been nothing to tell
    kBehind,   // the agent has yet to get the settings
    kCurrent,  // it has them, or gets them as a thread goes on
  };

  State state() const;
  // `settings` has the items of a dict, in Python. Returns whether they differ from the last ones.
  bool publish(std::string settings);
  // Makes the same settings count as new.
  void repeat() { ++version_; }
  // Stops waiting for the agent to get them.
  void give_up() { delivered_ = version_; }
  bool has_delivered() const { return delivered_ != 0; }
  // The answer to the next message, which then counts as delivered.
  std::string take_answer();

  // Null until the C library has been loaded, and this has been called.
  void find_notify_address(Process& process);
  Address notify_address() const { return notify_address_; }

  // These two take a thread that stands in the agent, as ThreadStack::agent says.

  // Nothing if the agent is of another release.
  static std::optional<Message> read(const ThreadStack& thread, Host& host);
  // It replaces an earlier answer that the thread has not read yet. Returns false if there is none.
  bool answer(const ThreadStack& thread, Host& host);

 private:
  Address notify_address_;
  uint64_t attachment_ = 0;  // tells the agent this debugger's versions from an earlier one's
  std::string settings_;
  uint64_t version_ = 0;
  uint64_t delivered_ = 0;
};

// A Python expression for this text. No text of the user's or the target's is spliced into source.
std::string python_text(std::string_view text);

// What the stub runs: agent/bootstrap.py.
std::string bootstrap_source();

}  // namespace pyext::control

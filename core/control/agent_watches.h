#pragma once

// Commands whose test runs in the target, in a Python module that a pack adds to the agent.
//
// A pack keeps such modules in its folder NAME_agent, which pyext sends along with the agent's own.
// agent/watchers.py says what a module must define. The module reports with the message "watch" to
// stop the program, or "remark" to say something and go on. The message has the numbers of the
// watches, and a text that only the pack reads.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "control/action.h"

namespace pyext {
class Stop;
}

namespace pyext::control {

class Host;
struct Message;

struct AgentWatch {
  struct Report {
    std::string description;
    std::vector<std::string> details;  // lines
  };

  std::string_view command;
  std::string description;   // completes "will stop at"
  std::string_view module;   // "NAME_agent.FILE"
  std::string_view library;  // the agent loads `module` once the program has imported this one
  std::string options;       // for the module: a dict's items, in Python
  // Decodes a message's text. The thread has sent it, and stands still.
  Report (*read)(std::string_view text, Stop& stop, const ThreadStack& thread) = nullptr;
  int number = 0;  // each command counts for itself
  uint64_t hits = 0;
  int id = 0;  // the agent's name for it
};

// The user's watches of that kind. It knows no process.
class AgentWatches {
 public:
  bool empty() const { return watches_.empty(); }
  // Returns its number.
  int add(AgentWatch watch);
  // All of that command, if there are no numbers. Throws an Error for an unknown one.
  void remove(std::string_view command, const std::vector<int>& numbers);
  std::string list(std::string_view command) const;

  // For the agent: a dict's items, in Python.
  std::string settings() const;
  Action on_message(const Message& message, Host& host);

 private:
  std::vector<AgentWatch> watches_;
  std::vector<std::string_view> added_;  // the command of each watch that there ever was
};

}  // namespace pyext::control

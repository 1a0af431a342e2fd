#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "control/agent_watches.h"
#include "control/hit_rule.h"
#include "control/raise_table.h"
#include "inspect/target/debugger.h"

namespace pyext::control {

struct PythonBreakpoint {
  int number = 0;
  std::string name;  // a file, or with no line a function
  int line = 0;
  std::string condition;
  std::optional<std::string> log;  // what a log point prints instead of stopping
  HitRule hit_rule;                // which each process counts for itself
  bool is_in_editor = false;       // which shows by itself where the breakpoint is bound
  bool temporary = false;
  bool is_entry =
      false;  // one of the places at which the program may begin; the first hit ends all
  bool enabled = true;
  uint64_t ignore = 0;
  uint64_t hits = 0;
  int stands_for = 0;  // the debugger's own breakpoint, as an IDE sets one
  uint64_t ignored_by_debugger = 0;
  bool impossible = false;  // its file has no such line
  std::string place;        // where it is bound in this run; empty while it is pending
  int bound_line = 0;       // the line of that place
  bool was_bound = false;   // in a program that this process ran before an exec

  // From "FILE:LINE" or "MODULE.FUNCTION", and perhaps "if CONDITION". Throws an Error.
  static PythonBreakpoint parse(std::string_view text);

  std::string location() const;
  // For a list.
  std::string summary() const;
};

// The user's Python breakpoints. It knows no process, so several processes can share one.
class BreakpointTable {
 public:
  const std::vector<PythonBreakpoint>& all() const { return breakpoints_; }
  // Counts as a change, so that the agent renews its hooks.
  std::vector<PythonBreakpoint>& edit();
  int add(PythonBreakpoint breakpoint);
  RaiseTable& raises() { return raises_; }
  AgentWatches& agent_watches() { return agent_watches_; }
  bool empty() const { return !needs_hooks() && agent_watches_.empty(); }
  // Those of the interpreter. A pack's module in the agent has its own.
  bool needs_hooks() const { return !breakpoints_.empty() || !raises_.empty(); }
  // Keeps one for each of the debugger's own breakpoints in a .py file. Returns what to tell the
  // user.
  std::string follow(const std::vector<Breakpoint>& in_python_files);

  // For the agent: a dict's items, in Python. The text differs after each change.
  std::string settings() const;

  // `line` is 0 if the file has no code at or after the breakpoint's line. Returns what to tell the
  // user.
  std::string on_bound(int number, const std::string& file, int line);
  // Returns whether to stop. A condition that fails always stops.
  bool on_hit(int number, bool condition_failed);
  // Returns what a log point prints. `text` is the error if the condition has failed.
  std::string on_log(int number, bool condition_failed, const std::string& text);

  // A line for each breakpoint that is still pending, with this reason.
  std::string never_bound(std::string_view why) const;
  void program_ended(bool process_goes_on);

 private:
  PythonBreakpoint* find(int number);

  std::vector<PythonBreakpoint> breakpoints_;
  RaiseTable raises_;
  AgentWatches agent_watches_;
  int last_number_ = 0;
  uint64_t revision_ = 0;
};

}  // namespace pyext::control

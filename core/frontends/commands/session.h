#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/target/inferior.h"
#include "inspect/values/native_values.h"
#include "packs/context.h"

namespace pyext {

// A Python frame for a debugger's own backtrace.
struct BacktraceFrame {
  Address sp;  // of the native frame that runs it
  std::string function;
  std::string file;
  int line = 0;
  std::vector<std::pair<std::string, std::string>> variables;
};

struct Backtrace {
  std::vector<BacktraceFrame> frames;
  bool at_python_line = false;  // so the native frames within the first are pyext's own
};

// pyext within one debugger. It keeps what it has learned about files from command to command.
class Session {
 public:
  Session(Inferior& inferior, Debugger& debugger) : inferior_(inferior), debugger_(debugger) {}

  control::Resume run(std::string_view name, std::string_view line, Output output);

  control::Action on_event(const control::Event& event, Style style);

  // These two run in the middle of a debugger's own commands, and so never switch threads.

  // Of the selected thread, innermost first. Empty if there is no process, or no Python.
  Backtrace python_frames(bool with_variables);
  // For a pretty-printer. Nothing if the debugger is to print the value itself.
  std::optional<Description> describe(const NativeValue& value);

 private:
  class DebuggerContext;

  // Kept until the target runs. Memory is always read anew, as the user may have changed it.
  Stop& current_stop();

  Inferior& inferior_;
  Debugger& debugger_;
  BinaryCache binaries_;
  std::unique_ptr<Target> target_;
  std::unique_ptr<Stop> stop_;
  uint64_t stop_count_ = 0;
  // The debugger may call back in the middle of a command, as for a pretty-printer. That must not
  // replace the command's Stop.
  bool in_command_ = false;
  bool busy_ = false;  // with a command or an event
  Selection selection_;
  control::Controller controller_;
};

}  // namespace pyext

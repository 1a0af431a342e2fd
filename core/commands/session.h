#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "commands/context.h"
#include "target/inferior.h"

namespace pyext {

// A Python frame for a debugger's own backtrace.
struct BacktraceFrame {
  Address sp;  // of the native frame that runs it
  std::string function;
  std::string file;
  int line = 0;
};

// pyext within one debugger. It keeps what it has learned about files from command to command.
class Session {
 public:
  explicit Session(Inferior& inferior) : inferior_(inferior) {}

  void run(std::string_view name, std::string_view line, Output output);

  // Of the selected thread, innermost first. Empty if there is no process, or no Python.
  std::vector<BacktraceFrame> python_frames();

 private:
  Inferior& inferior_;
  BinaryCache binaries_;
};

}  // namespace pyext

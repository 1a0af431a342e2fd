#pragma once

#include <string>
#include <vector>

#include "frontends/dap/job.h"

namespace pyext::dap {

// One reason for which the debugger has stopped the program.
struct Halt {
  int pid = 0;
  int tid = 0;                   // 0 if the first process has ended
  std::string signal;            // such as "SIGSEGV"; empty if there was none
  std::vector<int> breakpoints;  // the debugger's own, whose conditions were true
  int exit_status = 0;           // as a shell gives it
};

struct DebuggedThread {
  int pid = 0;
  int tid = 0;
};

// Either a file and a line, or a function.
struct NativeBreakpoint {
  std::string file;
  int line = 0;
  std::string function;
  std::string condition;
};

struct Binding {
  bool is_bound = false;
  int line = 0;         // 0 if it is not known
  std::string problem;  // with its condition, which then does not count
};

// What an editor's session needs of a debugger besides Debugger: to start and resume the program.
// Each plugin implements it in its driver.py. A method that fails throws an Error.
class Driver {
 public:
  virtual ~Driver() = default;

  // These signals reach the program without a stop.
  struct Options {
    std::vector<int> passed_signals;
    bool follows_children = true;
  };

  // These three leave the program stopped. `wrapper` is a shell's command that becomes the job.
  virtual void launch(const Job& job, const std::string& wrapper, const Options& options) = 0;
  virtual void attach(int pid, const Options& options) = 0;
  // `gpu_dump` is empty unless cuda-gdb is to open one with the core.
  virtual void open_core(const std::string& core, const std::string& program,
                         const std::string& gpu_dump) = 0;
  // From all processes.
  virtual void detach() = 0;

  // Those of the first process come first.
  virtual std::vector<DebuggedThread> threads() = 0;
  // With its process and its innermost frame.
  virtual void select_thread(int tid) = 0;
  // Of the GPU's thread that was in focus at the stop.
  virtual void select_device_frame(int level) = 0;

  // Runs until the debugger stops. For a step, other processes wait a little while, and the
  // `held` ones do not run at all.
  virtual void resume(bool is_step, const std::vector<int>& held) = 0;
  // One of the debugger's own commands, which may resume the program too. Returns what it printed.
  virtual std::string execute(const std::string& command) = 0;
  // All since the last call. The debugger has selected the thread of the last one.
  virtual std::vector<Halt> take_halts() = 0;

  // It is pending if need be. Returns the debugger's number for it.
  virtual int add_breakpoint(const NativeBreakpoint& breakpoint) = 0;
  virtual void remove_breakpoint(int number) = 0;
  virtual Binding binding(int number) = 0;
};

}  // namespace pyext::dap

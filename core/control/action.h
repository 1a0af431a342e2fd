#pragma once

// The core never resumes the program. A plugin sends it an Event, and gets back an Action: whether
// to stay stopped and why, and how to go on.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "inspect/diagnose/exceptions.h"
#include "inspect/stack/stack.h"

namespace pyext::control {

struct Event {
  enum class Kind : uint8_t {
    kLoader,        // the loader's libraries change; the debugger runs on unless told to stop
    kLoaderAhead,   // the same, at a place where the debugger does not update its own list
    kTrap,          // a hidden breakpoint at `pc`; likewise
    kWatch,         // a hidden watchpoint; likewise
    kWritten,       // one of Debugger::set_write_watchpoints, which starts at `pc`; likewise
    kWriter,        // after a kWritten that said to stop, once all threads stand still
    kStopped,       // the debugger has stopped, for whatever reason
    kHalted,        // the same, but the debugger shows no frame, and so needs no symbols yet
    kShown,         // the debugger shows a stop to the user; it changes nothing
    kAttached,      // like kStopped, for the first look at a process or core
    kBreakpoints,   // the user has added one, or changed one in a .py file
    kLeaving,       // the debugger is about to detach; not every debugger says so
    kExited,        // by itself or by a signal
    kGone,          // killed or detached
    kExec,          // it runs another program now; not every debugger says so
    kForked,        // the process is a new child, and has yet to run
    kForkedToExec,  // the same, for one that will only run another program
    kRequests,      // the user has asked for something while another process was selected
  };

  Kind kind = Kind::kStopped;
  Address pc;
};

// An exec ends a program, but not the run of its process.
enum class Ending : uint8_t { kProcess, kExec };

// What a plugin does after a command.
enum class Resume : uint8_t {
  kNo,
  kStep,  // as `continue` does, but pyext alone shows the stop that ends the step
};

// Where the selected thread stands, to be shown with the reasons.
struct StopPlace {
  ProcessStacks stacks;
  // The positions of the frames that matter, in the first thread. Nothing stands for all frames.
  std::optional<std::vector<size_t>> frames;
};

// The native frames in which an extension has set a Python exception. They have returned since.
struct NativeOrigin {
  StopPlace place;
  std::string thrown_type;  // empty unless it began as a C++ exception
};

// The reasons for which pyext stops a program. `watch` is the number that the command gave.
struct LibraryLoaded {
  int watch = 0;
  std::vector<std::string> paths;
};
struct ExceptionThrown {
  int watch = 0;
  diagnose::Exception exception;
};
struct PythonBreakpointHit {
  int number = 0;
  int tid = 0;
  std::string condition_error;  // empty unless the condition raised an exception
};
struct ExceptionRaised {
  int watch = 0;
  int tid = 0;
  std::string text;  // its type and message
  bool is_uncaught = false;
  std::optional<NativeOrigin> origin;
};
struct Evaluated {
  std::string text;  // empty after a statement
  bool has_failed = false;
  cpython::Object object;  // the result, if the request was to keep it and there is one
};
struct StepEnded {};
struct HooksFailed {
  std::string why;  // to follow "as"
};
// By a command of a pack, or by watch-tensor.
struct PackWatchHit {
  std::string_view command;
  int watch = 0;
  std::string description;
  std::vector<std::string> details;  // lines
};
using StopReason = std::variant<LibraryLoaded, ExceptionThrown, PythonBreakpointHit,
                                ExceptionRaised, Evaluated, StepEnded, HooksFailed, PackWatchHit>;

struct Action {
  std::vector<StopReason> reasons;  // with none, the program runs on
  std::optional<StopPlace> place;
  std::string notices;  // lines for the user that are no reason to stop, ready to print

  static Action notify(std::string lines) { return {.notices = std::move(lines)}; }
  bool stops() const { return !reasons.empty(); }
};

}  // namespace pyext::control

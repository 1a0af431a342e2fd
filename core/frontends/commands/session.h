#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "control/processes.h"
#include "inspect/values/native_values.h"
#include "packs/context.h"

namespace pyext {

// A Python frame for a debugger's own backtrace.
struct BacktraceFrame {
  Address sp;       // of the native frame that runs it
  Address address;  // of the frame itself
  std::string function;
  std::string file;
  int line = 0;
  std::vector<std::pair<std::string, std::string>> variables;
};

struct Backtrace {
  std::vector<BacktraceFrame> frames;
  bool at_python_line = false;  // so the native frames within the first are pyext's own
};

// A control::Action as a plugin needs it.
struct Reply {
  bool stop = false;
  std::string text;
};

// pyext within one debugger: all that a plugin can ask of the core. Each method is about the
// process that the debugger has selected.
class Session {
 public:
  // A front end that shows stops itself. It gets each Action as data, and the plugin gets no text.
  class Observer {
   public:
    virtual ~Observer() = default;
    // If not, the Controller does not hear of the event.
    virtual bool wants(const control::Event& event) = 0;
    virtual void on_action(const control::Event& event, const control::Action& action,
                           control::Processes::Member& process) = 0;
    // The debugger then stops.
    virtual void on_failure(const Error& error) = 0;
  };

  explicit Session(Debugger& debugger) : processes_(debugger) {}

  control::Resume run(std::string_view name, std::string_view line, Output output);
  // Runs `work` as it would a command.
  void with_context(Output output, const std::function<void(Context&)>& work);

  void set_observer(Observer* observer) { observer_ = observer; }
  Reply on_event(const control::Event& event, Style style);
  // Those that need an Event::Kind::kRequests, by the debugger's numbers.
  std::vector<int> processes_behind() const { return processes_.behind(); }

  // For a native breakpoint's condition: see inspect/values/condition.h. `_` stands for `subject`.
  // A truth value is 0 or 1, and a shape is its text.
  std::variant<int64_t, std::string> evaluate(const std::string& expression,
                                              const std::optional<NativeValue>& subject);

  // These run in the middle of a debugger's own commands, and so never switch threads.

  // Of the selected thread, innermost first. Empty if there is no process, or no Python.
  Backtrace python_frames(bool with_variables);
  // The stack pointer of the interpreter's frame, if the selected thread is at a Python stop.
  Address frame_of_python_line();
  // The user has selected this BacktraceFrame in the debugger.
  void select_python_frame(Address sp, Address address);
  // For a pretty-printer. Nothing if the debugger is to print the value itself.
  std::optional<Description> describe(const NativeValue& value, bool with_children);

 private:
  control::Processes processes_;
  Observer* observer_ = nullptr;
};

}  // namespace pyext

#pragma once

// A step has two halves, and ends where either of them stops first.
//
// The agent (agent/steps.py) watches the thread's Python frames. It reports the next line, or the
// return to a frame. NativeStep has hidden breakpoints on the next native lines, and on the return
// to a native caller. For a step into a line of Python, the agent also names each native object
// that is about to be called, and CallResolver adds breakpoints on the functions behind it.
//
// No instruction is stepped, and nothing depends on where the interpreter's own loop goes on.

#include <memory>
#include <optional>
#include <string>

#include "control/agent_channel.h"
#include "control/native_step.h"

namespace pyext::control {

enum class StepKind : uint8_t {
  kStep,          // py-native-step
  kNext,          // py-native-next
  kFinish,        // py-native-finish
  kPythonStep,    // py-step
  kPythonNext,    // py-next
  kPythonFinish,  // py-finish
  kIntoNative,    // step-native
};

inline bool crosses_languages(StepKind kind) {
  return kind == StepKind::kStep || kind == StepKind::kNext || kind == StepKind::kFinish;
}

// What the agent is to do in a step. agent/steps.py explains each.
struct PythonHalf {
  Address thread;
  size_t depth = 0;
  std::string_view until;
  bool into = false;
  std::string rules;  // more items of its dict

  bool operator==(const PythonHalf&) const = default;
};

class Stepper {
 public:
  bool is_under_way() const { return is_under_way_; }
  // From the frame at this position of the selected thread's stack.
  void begin(StepKind kind, const ThreadStack& thread, size_t position, Host& host);
  void end();
  // For the steps that begin from now on: see Requests::steps_into_libraries.
  void enter_libraries(bool on) { enters_libraries_ = on; }

  // For the agent: a dict's items, in Python. Empty if it has no part in the step.
  std::string settings() const;
  // The agent has got those.
  void on_delivered();
  // A step that ends in native code leaves its Python half with the agent, which has yet to hear of
  // the end. To bring it a new one takes three more stops, so the next step takes it over if it
  // can.
  bool is_with_agent() const { return is_under_way_ && held_ && held_->serial == serial_; }
  // Whether a word of the agent's message means this step, and not an earlier one.
  bool is_named(std::string_view word) const;
  // For the user, if the step ends at a Python line.
  std::string why_not_landed() const;

  void add_traps(std::vector<Address>& out) const;
  void on_libraries(Libraries& libraries);
  // It stops if the step is over.
  Action on_trap(Address pc, Host& host);
  void on_call(const Message& message, const ThreadStack& thread, Host& host);

 private:
  // The Python half that the agent has, as long as only steps have run the thread since.
  struct Held {
    uint64_t serial = 0;
    PythonHalf half;
    std::optional<std::pair<Address, Address>> pc_and_sp;  // at the end of the last step
  };

  void take_over(const ThreadStack& thread, const Frame* python);
  void begin_native_half(const ThreadStack& thread, size_t position, Host& host);

  bool is_under_way_ = false;
  StepKind kind_ = StepKind::kStep;
  uint64_t serial_ = 0;
  uint64_t last_serial_ = 0;
  std::optional<PythonHalf> python_half_;
  std::string calls_;  // an item of the agent's dict, if it looks for native calls
  std::optional<Held> held_;
  bool saw_native_call_ = false;
  bool enters_libraries_ = false;
  std::unique_ptr<NativeStep> native_half_;
  std::unique_ptr<StepHistory> history_ = std::make_unique<StepHistory>();
};

}  // namespace pyext::control

#pragma once

#include <optional>
#include <vector>

#include "packs/context.h"

namespace pyext {

// The selected thread's stack, and the Python frame in it that commands work on: the one that the
// user chose, or else the first at or outside the debugger's selected frame.
class SelectedFrame {
 public:
  // The frames have the numbers that py-native-bt gives them only if `numbered`, which costs more.
  explicit SelectedFrame(Context& context, bool numbered = false);
  // `request` must name the selected thread.
  SelectedFrame(Context& context, const StackRequest& request);
  // For reading variables. A worker with no Python frames gets those of the thread that it works
  // for.
  static SelectedFrame or_callers(Context& context, bool numbered = false);

  const ProcessStacks& stacks() const { return stacks_; }
  const std::vector<Frame>& frames() const { return stacks_.threads.front().frames; }

  // A position in frames(); nothing if no Python frame is that far out.
  std::optional<size_t> find() const;
  // These throw an Error instead.
  size_t position() const;
  const Frame& frame() const { return frames()[position()]; }

  // Whether the debugger stands on the native frame that runs it, and not on one that it called.
  bool is_debuggers_frame() const;

  // Makes it the selected frame, in the debugger too. Returns false if the debugger could not
  // follow. After a native frame, Python commands work on the next Python frame out.
  bool select(size_t position);

 private:
  Context& context_;
  ProcessStacks stacks_;
  Address debugger_frame_;
};

}  // namespace pyext

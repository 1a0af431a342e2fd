#pragma once

#include <functional>

#include "control/evaluation.h"
#include "packs/context.h"

namespace pyext::dap {

// The program at a stop that the editor has been told of. A `frame` is the id of a stack frame, or
// 0 for the innermost frame that the editor shows of the thread that stopped. Each method throws an
// Error if the program has run on since the id was given out.
class StoppedProgram {
 public:
  virtual ~StoppedProgram() = default;

  // Selects the frame's process, thread and frame in the debugger, and calls `work`. Each call has
  // a new Stop, so a Value from an earlier call is stale.
  virtual void in_frame(int frame, const std::function<void(Context&, const Frame&)>& work) = 0;
  // As py-eval does. Call it outside in_frame(). The ids of frames stay valid.
  virtual control::Evaluated run_python(int frame, const control::Evaluation::Request& request) = 0;
};

}  // namespace pyext::dap

#pragma once

#include <unordered_map>

#include "frontends/compat/trace.h"
#include "inspect/cpython/frames.h"

namespace pyext::compat {

// Describes Python frames as py-spy does. It is valid only while the target stands still.
class PythonFrames {
 public:
  // With a `value_length` of 0, it reads no variables.
  PythonFrames(const cpython::Python& python, int value_length)
      : python_(python), value_length_(value_length) {}

  // The frame, and after it the interpreter's own frame that has called it, if there is one.
  // `caller` is the next frame of its chain, or null. Throws ReadError.
  std::vector<TraceFrame> describe(const cpython::Frame& frame, const cpython::Frame* caller);

 private:
  std::optional<TraceFrame> trampoline(Remote<cpython::FrameData> frame) const;
  std::vector<TraceVariable> variables(const cpython::Frame& frame);

  const cpython::Python& python_;
  int value_length_;
  std::unordered_map<Address, std::string> texts_;  // of the objects that have been written
};

}  // namespace pyext::compat

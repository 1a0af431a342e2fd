#pragma once

#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/interpreters.h"

// These throw ReadError.
namespace pyext::cpython {

// The exception that the main thread is handling in an `except` or a `finally` block. Or else one
// that has ended the program, whose exit handlers now run. Null if there is neither.
Object pending_exception(const Python& python, const Runtime& runtime);

// What a frame object, as a traceback has it, stands for.
Remote<FrameData> data_of_frame(const Python& python, Object frame);

// The frames of an exception's traceback, innermost first, each with the line that it had then.
std::vector<Frame> raising_frames(const Python& python, Object exception);

}  // namespace pyext::cpython

#pragma once

#include <cstdint>

#include "inspect/cpython/python.h"

namespace pyext::cpython {

// A generator, a coroutine or an asynchronous generator. The three have one layout.
struct Generator {
  enum class State : uint8_t { kNew, kSuspended, kRunning, kFinished };

  State state = State::kFinished;
  Remote<FrameData> frame;  // null once it has finished
  Object delegate;          // what it is suspended on in `await` or `yield from`; else null
};

// From 3.8. The caller checks the object's type. Throws ReadError.
Generator read_generator(const Python& python, Object generator);

}  // namespace pyext::cpython

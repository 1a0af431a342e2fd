#pragma once

namespace pyext {

// How a frame was found whose callee has no unwind information that can be used.
enum class Recovery : unsigned char {
  kNone,
  kByCode,    // the callee's machine code says where its return address is
  kAfterGap,  // it runs a Python frame, and the frames between it and the one before are unknown
};

}  // namespace pyext

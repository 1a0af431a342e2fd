#include "inspect/stack/fold.h"

#include "inspect/stack/stack.h"

namespace pyext {

std::vector<bool> frames_to_keep(const std::vector<FoldInput>& frames, bool python_shown) {
  std::vector<bool> keep(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    keep[i] = frames[i].faulted || frames[i].aborts ||
              (frames[i].glue == kInterpreterGlue && !python_shown);
  }
  // Say where the thread is: the C library function that was called, such as pthread_cond_wait,
  // and the code that called it. The Python line says more than the interpreter's name for it.
  size_t first_own = 0;
  while (first_own < frames.size() && frames[first_own].glue == kRuntimeGlue) ++first_own;
  if (first_own > 0) keep[first_own - 1] = true;
  if (first_own < frames.size() && (first_own == 0 || frames[first_own].glue != kInterpreterGlue)) {
    keep[first_own] = true;
  }
  return keep;
}

}  // namespace pyext

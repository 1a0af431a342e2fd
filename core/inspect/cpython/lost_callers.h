#pragma once

#include "inspect/cpython/frame_links.h"
#include "inspect/cpython/frames.h"

// Finds a thread's frames when the list that links them is incomplete.
//
// A call, a return, a yield and a resumption each change two or three pointers, and the compiler
// may store them in any order. A thread that is stopped between the stores has a current frame
// whose link is null or stale. From 3.11 two other records say which frames are running: the data
// stack holds those of functions, and the list of exception states has an entry for each generator
// or coroutine. The innermost frame in those records whose own list is whole is the lost caller.
//
// In 3.9 and 3.10, throw() makes a generator that is in `yield from` or `await` the current frame,
// and leaves its link null for as long as the inner generator runs. The frames that called throw()
// are then found through the pointers to them on the native stack.
namespace pyext::cpython {

// Leaves a whole list as it is. If callers are missing and cannot be found, why_cut says so.
void restore_callers(const Python& python, Remote<ThreadState> thread, const NativeState& native,
                     FrameLinks& list);

}  // namespace pyext::cpython

#pragma once

#include <string>
#include <vector>

#include "inspect/cpython/python.h"

// The list that a thread's frames form, each pointing to its caller.
namespace pyext::cpython {

struct FrameLink {
  Remote<FrameData> frame;
  Address marker;           // as in Frame
  bool delegating = false;  // as in Frame
};

struct FrameLinks {
  std::vector<FrameLink> links;  // innermost first, without the interpreter's entry frames
  std::string why_cut;           // empty if the list was read to a null pointer
  // From 3.11: whether the list ended where a run of the interpreter loop begins, as it must.
  bool rooted = true;
};

// From `frame` outwards. In 3.11, `cframe` is the CFrame of the run that `frame` belongs to.
FrameLinks follow_links(const Python& python, Remote<FrameData> frame, Remote<CFrame> cframe = {});

// From the frame that the thread state calls current.
FrameLinks follow_links(const Python& python, Remote<ThreadState> thread);

}  // namespace pyext::cpython

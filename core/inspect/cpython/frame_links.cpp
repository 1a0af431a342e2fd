#include "inspect/cpython/frame_links.h"

#include <unordered_set>

#include "inspect/unwind/unwinder.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

// In 3.11 the first frame of a run has a flag. A generator that passes on a throw() is linked in
// with no run of its own, and still has the flag from its last one. So the flag counts only if the
// frame's caller is the current frame of the run before.
bool begins_run(const Python& python, Remote<FrameData> frame, Remote<CFrame> cframe) {
  const Layout& layout = python.layout;
  if (!layout.frame.is_entry || !python.read(frame, layout.frame.is_entry)) return false;
  const auto outer = python.memory.try_read<Remote<CFrame>>(layout.cframe.previous.in(cframe));
  return outer && python.memory.try_read<Remote<FrameData>>(layout.cframe.frame.in(*outer)) ==
                      python.read(frame, layout.frame.previous);
}

void walk(const Python& python, Remote<FrameData> frame, Remote<CFrame> cframe, FrameLinks& list) {
  const Layout& layout = python.layout;
  size_t marked = 0;
  const auto end_run = [&](Address marker) {
    for (; marked < list.links.size(); ++marked) list.links[marked].marker = marker;
    list.rooted = true;
  };
  std::unordered_set<Address> seen;
  for (; frame; frame = python.read(frame, layout.frame.previous)) {
    check_interrupt();
    if (!seen.insert(frame).second) throw ReadError(frame, "the frames form a loop");
    if (list.links.size() == kMaxFrames || seen.size() > 2 * kMaxFrames) {
      throw Error("pyext reads at most {} frames of a thread", with_commas(kMaxFrames));
    }
    // From 3.12 each run of the interpreter loop links in an entry frame from its native stack.
    if (layout.frame.owner &&
        python.read(frame, layout.frame.owner) >= layout.frame.first_entry_owner) {
      end_run(frame);
      continue;
    }
    list.links.push_back({frame});
    list.rooted = layout.minor < 11;
    if (begins_run(python, frame, cframe)) {
      end_run(cframe);
      cframe = python.read(cframe, layout.cframe.previous);
    }
  }
}

}  // namespace

FrameLinks follow_links(const Python& python, Remote<FrameData> frame, Remote<CFrame> cframe) {
  FrameLinks list;
  try {
    walk(python, frame, cframe, list);
  } catch (const Error& error) {
    list.why_cut = error.what();
  }
  return list;
}

FrameLinks follow_links(const Python& python, Remote<ThreadState> thread) {
  const Layout& layout = python.layout;
  try {
    if (!layout.cframe.frame) return follow_links(python, python.read(thread, layout.thread.frame));
    const auto cframe = python.read(thread, layout.thread.cframe);
    return follow_links(python, python.read(cframe, layout.cframe.frame), cframe);
  } catch (const ReadError& error) {
    return {{}, error.what()};
  }
}

}  // namespace pyext::cpython

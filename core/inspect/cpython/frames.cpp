#include "inspect/cpython/frames.h"

#include <algorithm>

#include "inspect/cpython/code.h"
#include "inspect/cpython/line_table.h"
#include "inspect/cpython/lost_callers.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/qualified_name.h"
#include "support/interrupt.h"

namespace pyext::cpython {
namespace {

// Free-threaded builds from 3.14 give each thread its own copy of the bytecode.
Address bytecode_of(const Python& python, Remote<FrameData> frame, Object code) {
  const Layout& layout = python.layout;
  if (!layout.frame.bytecode_copy) return layout.code.bytecode.in(code);
  const auto copy = static_cast<uint64_t>(python.read(frame, layout.frame.bytecode_copy));
  return python.memory.read<Address>(python.read(code, layout.code.bytecode_copies) +
                                     layout.code.bytecode_copies_entries +
                                     (copy * sizeof(Address)));
}

// This also hides the shim that 3.13 puts below __init__, whose code never counts as begun.
bool has_begun(const Python& python, Remote<FrameData> frame, Object code, int64_t offset) {
  const Layout& layout = python.layout;
  return !layout.code.first_traceable ||
         python.read(frame, layout.frame.owner) == layout.frame.owned_by_generator ||
         offset >= int64_t{python.read(code, layout.code.first_traceable)} * 2;
}

// In 3.10 each frame has a CFrame of its own on the native stack. The two lists differ in length
// for an instant during a call, and when a library switches stacks; they then say nothing about
// each other.
void mark_by_cframes(const Python& python, Remote<ThreadState> thread, std::vector<Frame>& frames) {
  const Layout& layout = python.layout;
  const Address root = layout.thread.root_cframe.in(thread);  // its link is never initialised
  std::vector<Address> cframes;
  for (auto cframe = python.read(thread, layout.thread.cframe);
       cframe && cframe != root && cframes.size() <= frames.size();
       cframe = python.read(cframe, layout.cframe.previous)) {
    cframes.push_back(cframe);
  }
  const auto with_loop = std::ranges::count(frames, false, &Frame::delegating);
  if (std::ssize(cframes) != with_loop || (!frames.empty() && frames.back().delegating)) return;
  auto cframe = cframes.begin();
  for (Frame& frame : frames) frame.marker = frame.delegating ? *cframe : *cframe++;
}

}  // namespace

int64_t instruction_offset(const Python& python, Remote<FrameData> frame, Object code) {
  const Layout& layout = python.layout;
  if (layout.frame.last_index) {
    return int64_t{python.read(frame, layout.frame.last_index)} * (layout.minor == 10 ? 2 : 1);
  }
  return python.read(frame, layout.frame.instruction) - bytecode_of(python, frame, code);
}

FrameChain FrameReader::read(Remote<ThreadState> thread, const NativeState& native) {
  FrameLinks list = follow_links(python_, thread);
  restore_callers(python_, thread, native, list);
  FrameChain chain{{}, std::move(list.why_cut)};
  try {
    for (const FrameLink& link : list.links) {
      check_interrupt();
      auto frame = read_frame(link.frame);
      if (!frame) continue;
      frame->marker = link.marker;
      frame->delegating = link.delegating;
      chain.frames.push_back(std::move(*frame));
    }
    if (python_.layout.minor == 10 && chain.why_cut.empty()) {
      mark_by_cframes(python_, thread, chain.frames);
    }
  } catch (const Error& error) {
    chain.why_cut = error.what();
  }
  return chain;
}

std::optional<Frame> FrameReader::read_frame(Remote<FrameData> frame) {
  const Layout& layout = python_.layout;
  const Object code = untagged(python_.read(frame, layout.frame.code));
  auto decoded = read_code(code, frame);
  const int64_t offset = instruction_offset(python_, frame, code);
  if (!has_begun(python_, frame, code, offset)) return std::nullopt;
  const int line =
      line_at(layout.minor, bytes_of(decoded->line_table), decoded->first_line, offset);
  return Frame{frame, std::move(decoded), line, Address()};
}

std::shared_ptr<const Code> FrameReader::read_code(Object code, Remote<FrameData> frame) {
  if (const auto known = codes_.find(code); known != codes_.end()) return known->second;
  Code decoded = read_code_object(python_, code);
  if (!python_.layout.code.qualified_name)
    decoded.function = find_qualified_name(python_, frame, code, decoded.function);
  return codes_.emplace(code, std::make_shared<const Code>(std::move(decoded))).first->second;
}

}  // namespace pyext::cpython

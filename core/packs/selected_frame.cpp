#include "packs/selected_frame.h"

#include <algorithm>

#include "inspect/stack/saved_report.h"

namespace pyext {

SelectedFrame::SelectedFrame(Context& context, bool numbered)
    : SelectedFrame(context, {context.selected_thread(),
                              numbered ? Detail::kShownFrames : Detail::kNames, numbered}) {}

SelectedFrame::SelectedFrame(Context& context, const StackRequest& request)
    : context_(context), stacks_(context.stop().read_stacks(request)) {
  require_memory(context.stop().process().target());
  if (stacks_.threads.empty()) throw Error("the selected thread has exited.");
  if (Debugger* debugger = context.debugger()) debugger_frame_ = debugger->selected_frame();
}

SelectedFrame SelectedFrame::or_callers(Context& context, bool numbered) {
  SelectedFrame own(context, numbered);
  if (std::ranges::any_of(own.frames(), is_python)) return own;
  SelectedFrame worker = numbered ? std::move(own) : SelectedFrame(context, true);
  ThreadStack& thread = worker.stacks_.threads.front();
  for (Frame frame : thread.caller.value_or(Caller{}).frames) {
    frame.sp = Address();  // It lies in another thread's stack.
    frame.folded = true;   // Its number is that thread's.
    thread.frames.push_back(std::move(frame));
  }
  return worker;
}

std::optional<size_t> SelectedFrame::find() const {
  const std::vector<Frame>& all = frames();
  const Selection& chosen = context_.selection();
  const bool holds =
      chosen.tid == stacks_.threads.front().tid && chosen.debugger_frame == debugger_frame_;
  auto found = std::ranges::find_if(all, [&](const Frame& frame) {
    return holds && frame.python && frame.python->address == chosen.frame;
  });
  if (found == all.end()) {
    auto start = std::ranges::find(all, debugger_frame_, &Frame::sp);
    if (start == all.end() || !debugger_frame_) {
      start = std::ranges::find_if(
          all, [&](const Frame& f) { return !f.sp || f.sp >= debugger_frame_; });
    }
    found = std::find_if(start, all.end(), is_python);
  }
  if (found == all.end()) return std::nullopt;
  return static_cast<size_t>(found - all.begin());
}

size_t SelectedFrame::position() const {
  if (const auto found = find()) return *found;
  const bool any = std::ranges::any_of(frames(), is_python);
  throw Error(
      any ? "no Python frame is outside the selected frame. Use py-down."
          : "this thread has no Python frames. `py-bt all` shows those that have, and " +
                std::string(context_.debugger() ? "the debugger's `thread` command" : "--thread") +
                " chooses one.");
}

bool SelectedFrame::is_debuggers_frame() const {
  const auto found = find();
  return found && (!context_.debugger() || frames()[*found].sp == debugger_frame_ ||
                   context_.selection().debugger_frame == debugger_frame_);
}

bool SelectedFrame::select(size_t position) {
  const std::vector<Frame>& all = frames();
  const Frame& frame = all.at(position);
  bool followed = true;
  if (Debugger* debugger = context_.debugger()) {
    const auto shares_sp = [&](const Frame& other) {
      return !frame.python && !other.python && other.sp == frame.sp;
    };
    const auto depth =
        static_cast<int>(std::ranges::count_if(std::span(all).subspan(position + 1), shares_sp));
    followed = frame.sp && debugger->select_frame(frame.sp, depth);
    debugger_frame_ = debugger->selected_frame();
  }
  const auto outer = std::span(all).subspan(position);
  const auto python = std::ranges::find_if(outer, is_python);
  const bool pinned = frame.python || !followed || !context_.debugger();
  context_.selection() =
      pinned && python != outer.end()
          ? Selection{stacks_.threads.front().tid, python->python->address, debugger_frame_}
          : Selection{};
  return followed;
}

}  // namespace pyext

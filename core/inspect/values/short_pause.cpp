#include "inspect/values/short_pause.h"

#include <algorithm>
#include <map>
#include <set>

#include "inspect/stack/capture.h"
#include "inspect/stack/workers.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

// Beyond these, to read everything twice would cost more than the shorter pause is worth. Thousands
// of tasks reach the second, and so does a search of the heap.
constexpr size_t kMostPages = 16'384;
constexpr size_t kMostPagesOfSuspendedStacks = 256;
// Of a thread that has moved. The packs look for values anywhere in a frame.
constexpr size_t kMostStackWords = 8192;

// Changes when a Python frame of the thread runs on, or one of its variables is set.
size_t fingerprint(Target& target, const CapturedThread& thread) {
  size_t sum = 0;
  Address last;
  Page page{};
  for (const PythonStack& stack : thread.python) {
    for (const cpython::Frame& frame : stack.chain.frames) {
      const Address start = frame.address - (frame.address.value() % kPageBytes);
      if (std::exchange(last, start) == start) continue;
      sum += std::hash<std::string_view>()(text_of(Bytes(page).first(target.read(start, page))));
    }
  }
  return sum;
}

class Copier {
 public:
  // Each step has a Stop of its own, as the readers remember what they have read.
  Copier(Process& process, MomentCopy& target, std::optional<size_t> locals_length)
      : process_(process),
        target_(target),
        locals_length_(locals_length),
        running_(process),
        paused_(process) {}

  void copy() {
    target_.allow_pages(kMostPages);
    target_.rehearse([&] { rehearse(); });
    const Conventions conventions = conventions_of(paused_);
    size_t moved = 0;
    target_.take([&] { moved = read_moved_threads(conventions); });
    log::debug("the pause copied {}, and decoded {}", count_of(target_.page_count(), "page"),
               count_of(moved, "thread"));
  }

 private:
  struct Rehearsed {
    const CapturedThread* thread;
    size_t fingerprint;
  };

  Conventions conventions_of(Stop& stop) {
    Conventions conventions = known_conventions();
    stop.values().annotate(conventions, locals_length_);
    conventions.suspended_stacks = [this, all = conventions.suspended_stacks](Capture& capture) {
      target_.allow_pages(kMostPagesOfSuspendedStacks);
      std::vector<SuspendedFrames> stacks = all(capture);
      target_.allow_pages(kMostPages - std::min(target_.page_count(), kMostPages));
      return stacks;
    };
    link_workers_in_captures(process_, stop.installation().library, conventions);
    return conventions;
  }

  void rehearse() {
    rehearsal_ = capture_running(process_, running_.installation(), conventions_of(running_));
    for (const CapturedThread& thread : rehearsal_.threads) {
      if (thread.thread.tid != 0 && !thread.needs_all_registers)
        rehearsed_[thread.thread.tid] = {&thread, fingerprint(target_, thread)};
    }
  }

  bool has_moved(int tid) {
    const auto found = rehearsed_.find(tid);
    if (found == rehearsed_.end()) return true;
    const CapturedThread& before = *found->second.thread;
    try {
      const Registers now = target_.registers(tid);
      return now.sp() != before.registers.sp() || now.pc() != before.registers.pc() ||
             fingerprint(target_, before) != found->second.fingerprint;
    } catch (const Error& error) {
      log::trace("thread {} counts as moved: {}", tid, error.what());
      return true;
    }
  }

  size_t read_moved_threads(const Conventions& conventions) {
    std::set<int> moved;
    for (const Thread& thread : target_.threads()) {
      if (has_moved(thread.tid)) moved.insert(thread.tid);
    }
    if (moved.empty()) return 0;
    for (const CapturedThread& thread :
         capture_some(process_, paused_.installation(), conventions, moved).threads) {
      const std::vector<NativeFrame>& frames = thread.native.frames;
      if (!frames.empty())
        process_.memory().words({frames.front().sp, frames.back().end}, kMostStackWords);
    }
    return moved.size();
  }

  Process& process_;
  MomentCopy& target_;
  std::optional<size_t> locals_length_;
  Stop running_;
  Stop paused_;
  Capture rehearsal_;
  std::map<int, Rehearsed> rehearsed_;  // the threads whose pages are all known, if they stay
};

}  // namespace

ProcessStacks read_stacks_with_short_pause(Program& program, MomentCopy& target, Detail detail,
                                           std::optional<size_t> locals_length) {
  Process& process = program.stop().process();
  try {
    Copier(process, target, locals_length).copy();
    program.end_stop();
    return program.stop().read_stacks({.detail = detail}, locals_length);
  } catch (const CopyFailed& failure) {
    log::debug("will decode the stacks during a pause, as {}", failure.what());
  }
  program.end_stop();
  return program.stop().read_stacks({.detail = detail}, locals_length);
}

}  // namespace pyext

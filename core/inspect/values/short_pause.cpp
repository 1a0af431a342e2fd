#include "inspect/values/short_pause.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "inspect/stack/capture.h"
#include "inspect/stack/workers.h"
#include "platform/linux/memory_limits.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kPagesOfEveryCopy = 8192;
constexpr size_t kPagesForEachThread = 24;
// Thousands of tasks need more, and so does a search of the heap. To read all that twice would cost
// more than the shorter pause is worth.
constexpr size_t kMostPagesOfSuspendedStacks = 256;
// Of a thread that has moved. The packs look for values anywhere in a frame.
constexpr size_t kMostStackWords = 8192;

size_t most_pages_for(size_t threads) {
  const size_t wanted = threads * kPagesForEachThread;
  if (wanted <= kPagesOfEveryCopy) return kPagesOfEveryCopy;
  // pyext may share a memory limit with the process.
  if (threads > kMaxThreads || wanted * kPageBytes > free_memory() / 8)
    throw CopyFailed("there are too many threads to copy");
  return wanted;
}

// Where a thread stood during the rehearsal.
class Position {
 public:
  Position(Target& target, const CapturedThread& thread)
      : tid_(thread.thread.tid), sp_(thread.registers.sp()), pc_(thread.registers.pc()) {
    for (const PythonStack& stack : thread.python) {
      for (const cpython::Frame& frame : stack.chain.frames) {
        const Address start = frame.address - (frame.address.value() % kPageBytes);
        if (const Page* page = target.lend_page(start)) frame_pages_.try_emplace(start, *page);
      }
    }
  }

  // A frame's page changes when the frame runs on, or one of its variables is set.
  bool is_kept(Target& target) const try {
    const Registers now = target.registers(tid_);
    return now.sp() == sp_ && now.pc() == pc_ &&
           std::ranges::all_of(frame_pages_, [&](const auto& before) {
             const Page* page = target.lend_page(before.first);
             return page && std::memcmp(page, &before.second, kPageBytes) == 0;
           });
  } catch (const Error& error) {
    log::trace("thread {} counts as moved: {}", tid_, error.what());
    return false;
  }

 private:
  int tid_;
  Address sp_;
  Address pc_;
  std::map<Address, Page> frame_pages_;
};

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
    most_pages_ = most_pages_for(target_.thread_count());
    target_.allow_pages(most_pages_);
    target_.rehearse([&] { rehearse(); });
    require_files();
    const Conventions conventions = conventions_of(paused_);
    size_t moved = 0;
    target_.take([&] { moved = read_moved_threads(conventions); });
    log::debug("the pause copied {}, and decoded {}", count_of(target_.page_count(), "page"),
               count_of(moved, "thread"));
  }

 private:
  Conventions conventions_of(Stop& stop) {
    Conventions conventions = known_conventions();
    stop.values().annotate(conventions, locals_length_);
    conventions.suspended_stacks = [this, all = conventions.suspended_stacks](Capture& capture) {
      target_.allow_pages(kMostPagesOfSuspendedStacks);
      std::vector<SuspendedFrames> stacks = all(capture);
      target_.allow_pages(most_pages_ - std::min(target_.page_count(), most_pages_));
      return stacks;
    };
    link_workers_in_captures(process_, stop.installation().library, conventions);
    return conventions;
  }

  void rehearse() {
    for (const CapturedThread& thread :
         capture_running(process_, running_.installation(), conventions_of(running_)).threads) {
      std::optional<Position>& position = rehearsed_[thread.thread.tid];
      if (!thread.needs_all_registers) position.emplace(target_, thread);
    }
  }

  // A library's file is also rejected if another library has taken its place meanwhile. What was
  // then read from memory is that other one.
  void require_files() {
    for (Library& library : process_.libraries().all()) {
      if (library.opened_binary() && !library.has_file())
        throw CopyFailed(fmt::format("{} was read from a running process", library.name()));
    }
  }

  size_t read_moved_threads(const Conventions& conventions) {
    std::set<int> moved;
    bool has_new_thread = false;
    for (const Thread& thread : target_.threads()) {
      has_new_thread = has_new_thread || !rehearsed_.contains(thread.tid);
      const std::optional<Position>& position = rehearsed_[thread.tid];
      if (!position || !position->is_kept(target_)) moved.insert(thread.tid);
    }
    if (moved.empty()) return 0;
    for (const CapturedThread& thread :
         capture_some(process_, paused_.installation(), conventions, moved, has_new_thread)
             .threads) {
      const std::vector<NativeFrame>& frames = thread.native.frames;
      if (!frames.empty())
        process_.memory().words({frames.front().sp, frames.back().end}, kMostStackWords);
    }
    return moved.size();
  }

  Process& process_;
  MomentCopy& target_;
  std::optional<size_t> locals_length_;
  size_t most_pages_ = 0;
  Stop running_;
  Stop paused_;
  // A thread has no position if the rehearsal could not find all of its pages.
  std::map<int, std::optional<Position>> rehearsed_;
};

}  // namespace

std::optional<ProcessStacks> read_stacks_from_copy(Program& program, MomentCopy& target,
                                                   Detail detail,
                                                   std::optional<size_t> locals_length) try {
  Copier(program.stop().process(), target, locals_length).copy();
  program.end_stop();
  return program.stop().read_stacks({.detail = detail}, locals_length);
} catch (const CopyFailed& failure) {
  log::debug("will decode the stacks during a pause, as {}", failure.what());
  return std::nullopt;
}

}  // namespace pyext

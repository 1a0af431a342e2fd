#include "inspect/target/moment_copy.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "platform/linux/procfs.h"

namespace pyext {

void MomentCopy::run_in(Phase phase, const std::function<void()>& step) {
  const auto leave = [](MomentCopy* self) { self->phase_ = Phase::kPassing; };
  const std::unique_ptr<MomentCopy, decltype(leave)> on_exit(this, leave);
  phase_ = phase;
  step();
}

size_t MomentCopy::thread_count() const {
  return static_cast<size_t>(procfs::number(live_.pid(), live_.pid(), "Threads"));
}

void MomentCopy::rehearse(const std::function<void()>& read) {
  run_in(Phase::kRehearsing, read);
}

void MomentCopy::take(const std::function<void()>& read_more) {
  // The kernel reads neighbouring pages faster together.
  std::ranges::sort(pages_, {}, &LiveProcess::PageRead::start);
  for (size_t i = 0; i < pages_.size(); ++i) positions_[pages_[i].start] = i;
  live_.while_stopped([&] {
    if (!live_.stands_still()) throw CopyFailed("the process could not be paused");
    live_.read_pages(pages_);
    clocks_ = live_.clocks();
    check_modules();
    copy_threads();
    run_in(Phase::kPaused, read_more);
  });
  phase_ = Phase::kTaken;
}

// A library that is opened after the pause may have made way for another by then.
void MomentCopy::check_modules() {
  const auto place = [](const Module& module) {
    return std::pair(module.range.start, module.first.inode);
  };
  if (modules_ && !std::ranges::equal(*modules_, live_.modules(), {}, place, place))
    throw CopyFailed("the process has just loaded or unloaded a library");
}

void MomentCopy::copy_threads() {
  threads_ = live_.threads();
  for (const Thread& thread : threads_) {
    try {
      states_[thread.tid].registers = live_.registers(thread.tid);
    } catch (const Error& error) {
      states_[thread.tid].problem = error.what();
    }
  }
}

void MomentCopy::while_stopped(const std::function<void()>& inspect) {
  if (phase_ == Phase::kTaken) {
    run_in(Phase::kShowing, inspect);
  } else if (phase_ == Phase::kPassing) {
    live_.while_stopped(inspect);
  } else {
    inspect();
  }
}

const LiveProcess::PageRead& MomentCopy::page_at(Address start) {
  if (const auto found = positions_.find(start); found != positions_.end())
    return pages_[found->second];
  // Code and constants are the same after the pause as in it.
  if (phase_ == Phase::kShowing && !live_.is_constant(start))
    throw CopyFailed(fmt::format("the page at {} was not copied", hex(start)));
  if (phase_ != Phase::kShowing && pages_.size() >= most_pages_)
    throw CopyFailed("there is too much to copy");
  positions_.emplace(start, pages_.size());
  LiveProcess::PageRead& page = pages_.emplace_back(LiveProcess::PageRead{start, pool_.take()});
  page.is_there = live_.read(start, *page.bytes) == kPageBytes;
  if (phase_ == Phase::kShowing && !page.is_there)
    throw CopyFailed(fmt::format("the code at {} is gone", hex(start)));
  return page;
}

const Page* MomentCopy::lend_page(Address start) {
  if (!uses_copy()) return nullptr;
  const LiveProcess::PageRead& page = page_at(start);
  return page.is_there ? page.bytes : nullptr;
}

size_t MomentCopy::read(Address address, std::span<std::byte> out) {
  if (!uses_copy()) return live_.read(address, out);
  size_t done = 0;
  while (done < out.size()) {
    const size_t offset = (address + done).value() % kPageBytes;
    const LiveProcess::PageRead& page = page_at(address + done - offset);
    if (!page.is_there) break;
    const size_t count = std::min(out.size() - done, kPageBytes - offset);
    std::memcpy(&out[done], &(*page.bytes)[offset], count);
    done += count;
  }
  return done;
}

std::vector<Module> MomentCopy::modules() {
  if (!uses_copy()) return live_.modules();
  if (modules_) return *modules_;
  if (phase_ == Phase::kShowing) throw CopyFailed("the list of libraries was not copied");
  return modules_.emplace(live_.modules());
}

Registers MomentCopy::registers(int tid) {
  if (!is_frozen()) return live_.registers(tid);
  const auto state = states_.find(tid);
  if (state == states_.end()) throw Error("the thread had not started yet");
  const std::optional<Registers>& registers = state->second.registers;
  if (!registers) throw Error(state->second.problem);
  return *registers;
}

}  // namespace pyext

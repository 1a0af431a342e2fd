#include "inspect/snapshot/recorder.h"

#include <bit>
#include <cstring>

#include "support/interrupt.h"

namespace pyext::snapshot {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kSurroundings = 256;

// The bits for the lines from `first` up to `end`, of which there is at least one.
uint64_t line_bits(size_t first, size_t end) {
  return (UINT64_MAX >> (64 - (end - first))) << first;
}

void add_piece(SavedMemory& memory, Address start, Bytes bytes) {
  auto& pieces = memory.pieces;
  const bool continues =
      !pieces.empty() && pieces.rbegin()->first + pieces.rbegin()->second.size() == start;
  (continues ? pieces.rbegin()->second : pieces[start]) += text_of(bytes);
}

}  // namespace

Recorder::Recorder(Target& target) : target_(target) {
  answers().start_recording();
}

Recorder::Page* Recorder::page_at(Address start) {
  if (last_page_ && start == last_start_) return last_page_;
  const auto found = pages_.find(start);
  if (found != pages_.end()) {
    last_start_ = start;
    return last_page_ = found->second.get();
  }
  check_interrupt();
  if (phase_ == Phase::kAfter) return nullptr;
  if (pages_.size() * kSavedPageSize >= limit_) {
    has_hit_limit_ = true;
    return nullptr;
  }
  auto page = std::make_unique_for_overwrite<Page>();
  page->size = target_.read(start, page->bytes);
  return pages_.emplace(start, std::move(page)).first->second.get();
}

void Recorder::keep(Page& page, size_t offset, size_t count) {
  const size_t unit = keeps_surroundings_ ? kSurroundings : kLine;
  const size_t first = offset / unit * unit;
  const size_t end = (offset + count + unit - 1) / unit * unit;
  const uint64_t added = line_bits(first / kLine, end / kLine) & ~page.kept;
  page.kept |= added;
  kept_bytes_ += static_cast<uint64_t>(std::popcount(added)) * kLine;
}

size_t Recorder::read(Address address, std::span<std::byte> out) {
  if (phase_ == Phase::kFollowing) return target_.read(address, out);
  size_t done = 0;
  while (done < out.size()) {
    const size_t offset = (address + done).value() % kSavedPageSize;
    Page* page = page_at(address + done - offset);
    if (!page) return done + target_.read(address + done, out.subspan(done));
    if (offset >= page->size) break;
    const size_t count = std::min(out.size() - done, page->size - offset);
    std::memcpy(&out[done], &page->bytes[offset], count);
    keep(*page, offset, count);
    done += count;
  }
  return done;
}

void Recorder::copy_moment() {
  // What was read earlier will be read from the snapshot too, and must be of the same moment.
  for (auto& [start, page] : pages_) page->size = target_.read(start, page->bytes);
  saved_.info = target_.info();
  saved_.architecture = &target_.architecture();
  saved_.clocks = target_.clocks();
  saved_.crash = target_.crash();
  saved_.modules = target_.modules();
  const bool has_own_ids = target_.own_thread_id(saved_.info.pid) != saved_.info.pid;
  for (const Thread& thread : target_.threads()) {
    thread_positions_[thread.tid] = saved_.threads.size();
    SavedThread& saved = saved_.threads.emplace_back(
        SavedThread{thread, has_own_ids ? target_.own_thread_id(thread.tid) : thread.tid});
    try {
      saved.registers = target_.registers(thread.tid);
    } catch (const Error& error) {
      saved.problem = error.what();
    }
  }
}

void Recorder::while_stopped(const std::function<void()>& inspect) {
  if (is_frozen()) {
    inspect();
  } else if (phase_ == Phase::kFollowing) {
    target_.while_stopped(inspect);
  } else {
    const auto resume = [](Recorder* self) { self->phase_ = Phase::kAfter; };
    const std::unique_ptr<Recorder, decltype(resume)> on_exit(this, resume);
    target_.while_stopped([&] {
      copy_moment();
      phase_ = Phase::kPaused;
      inspect();
    });
  }
}

std::vector<Module> Recorder::modules() {
  return is_frozen() ? saved_.modules : target_.modules();
}

std::vector<Thread> Recorder::threads() {
  if (!is_frozen()) return target_.threads();
  std::vector<Thread> threads(saved_.threads.size());
  std::ranges::transform(saved_.threads, threads.begin(), &SavedThread::thread);
  return threads;
}

int Recorder::own_thread_id(int tid) {
  const auto found = thread_positions_.find(tid);
  return found == thread_positions_.end() ? target_.own_thread_id(tid)
                                          : saved_.threads[found->second].own_id;
}

Registers Recorder::registers(int tid) {
  const auto found = thread_positions_.find(tid);
  if (!is_frozen() || found == thread_positions_.end()) return target_.registers(tid);
  const SavedThread& thread = saved_.threads[found->second];
  if (!thread.registers) throw Error(thread.problem);
  return *thread.registers;
}

SavedProcess Recorder::take() {
  follow_target();
  thread_positions_.clear();
  last_page_ = nullptr;
  std::vector<Address> starts;
  starts.reserve(pages_.size());
  for (const auto& [start, page] : pages_) starts.push_back(start);
  std::ranges::sort(starts);
  for (const Address start : starts) {
    const std::unique_ptr<Page> page = std::move(pages_.extract(start).mapped());
    if (page->size == 0 && target_.omitted_file(start).empty())
      saved_.memory.absent_pages.push_back(start);
    for (size_t at = 0; at < page->size; at += kLine) {
      if ((page->kept >> (at / kLine)) & 1)
        add_piece(saved_.memory, start + at,
                  Bytes(page->bytes).subspan(at, std::min(kLine, page->size - at)));
    }
  }
  saved_.answers = answers().table();
  return std::move(saved_);
}

}  // namespace pyext::snapshot

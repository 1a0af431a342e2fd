#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/target/live_process.h"
#include "platform/memory/page_pool.h"
#include "support/interrupt.h"

namespace pyext {

// A MomentCopy cannot serve, so the process must be read during a pause of the usual kind. Like
// Ctrl-C, this passes through the code that skips unreadable data.
class CopyFailed final : public Interrupted {
 public:
  explicit CopyFailed(std::string why) : why_(std::move(why)) {}
  const char* what() const noexcept override { return why_.c_str(); }

 private:
  std::string why_;
};

// Shows a live process, and can replace one pause of it by a copy. inspect/values/short_pause.h
// explains the method. Outside the steps below it only passes calls on.
class MomentCopy final : public Target {
 public:
  explicit MomentCopy(LiveProcess& process) : live_(process) {}

  // Step 1: runs `read` while the process runs, and notes the pages that it reads.
  void rehearse(const std::function<void()>& read);
  // Step 2: pauses the process, copies those pages, and runs `read_more`, whose pages are added.
  void take(const std::function<void()>& read_more);
  // Step 3: the next call of this sees the copy, and not the process. It throws CopyFailed if it
  // needs a page that was not copied.
  void while_stopped(const std::function<void()>& inspect) override;

  // The first two steps throw CopyFailed once they have read that many more pages.
  void allow_pages(size_t count) { most_pages_ = pages_.size() + count; }
  size_t page_count() const { return pages_.size(); }
  size_t thread_count() const;

  ProcessInfo info() override { return live_.info(); }
  std::string identity() override { return live_.identity(); }
  std::optional<Clocks> clocks() override { return is_frozen() ? clocks_ : live_.clocks(); }
  size_t read(Address address, std::span<std::byte> out) override;
  const Page* lend_page(Address start) override;
  std::vector<Module> modules() override;
  TargetFiles& files() override { return live_.files(); }
  std::optional<Crash> crash() override { return live_.crash(); }
  bool stands_still() override { return is_frozen() || live_.stands_still(); }
  bool wants_rehearsal() override { return phase_ != Phase::kTaken && !stands_still(); }
  std::vector<Thread> threads() override { return is_frozen() ? threads_ : live_.threads(); }
  int own_thread_id(int tid) override { return live_.own_thread_id(tid); }
  uint64_t wakings(int tid) override { return live_.wakings(tid); }
  Registers registers(int tid) override;

 private:
  enum class Phase : uint8_t { kPassing, kRehearsing, kPaused, kTaken, kShowing };

  struct ThreadState {
    std::optional<Registers> registers;
    std::string problem;  // if it has none
  };

  bool is_frozen() const { return phase_ == Phase::kPaused || phase_ == Phase::kShowing; }
  bool uses_copy() const { return is_frozen() || phase_ == Phase::kRehearsing; }
  void run_in(Phase phase, const std::function<void()>& step);
  void check_modules();
  void copy_threads();
  const LiveProcess::PageRead& page_at(Address start);

  LiveProcess& live_;
  Phase phase_ = Phase::kPassing;
  PagePool pool_;
  std::vector<LiveProcess::PageRead> pages_;
  std::unordered_map<Address, size_t> positions_;  // in `pages_`
  size_t most_pages_ = 0;
  std::optional<Clocks> clocks_;
  // They are listed again only if some code lies in no library that was known.
  std::optional<std::vector<Module>> modules_;
  std::vector<Thread> threads_;
  std::map<int, ThreadState> states_;
};

}  // namespace pyext

#pragma once

#include "inspect/target/target.h"
#include "inspect/target/target_files.h"
#include "platform/linux/pause.h"
#include "platform/memory/page_pool.h"
#include "support/file.h"

namespace pyext {

// The name of this machine.
std::string host_name();

// A process on this machine. It runs except during while_stopped(). If it cannot be stopped, as
// when a debugger holds it, it is read as it is, and info() says so.
class LiveProcess final : public Target {
 public:
  // Says that the calling thread is its tracer, and what that has seen.
  struct Traced {
    std::optional<Crash> crash;
  };

  struct PageRead {
    Address start;
    Page* bytes = nullptr;
    bool is_there = false;
  };

  // Takes the id of the process or of any of its threads. Throws an Error that says why the
  // process cannot be read.
  explicit LiveProcess(int pid, std::optional<Traced> traced = std::nullopt);

  int pid() const { return pid_; }
  // From now on it is read while it runs.
  void never_pause() { may_pause_ = false; }
  // Whether pyext is to pause it, and to let it run again at once.
  bool resumes_after_pause() const { return may_pause_ && !traced_; }

  // With few system calls.
  void read_pages(std::span<PageRead> pages);
  // Whether a file's code or constants were mapped there, at the last call of modules().
  bool is_constant(Address address) const;

  ProcessInfo info() override;
  std::string identity() override { return fmt::format("process {}", pid_); }
  std::optional<Clocks> clocks() override;
  size_t read(Address address, std::span<std::byte> out) override;
  std::vector<Module> modules() override;
  TargetFiles& files() override { return *files_; }
  std::optional<Crash> crash() override { return traced_ ? traced_->crash : std::nullopt; }
  void while_stopped(const std::function<void()>& inspect) override;
  bool stands_still() override { return paused_.has_value(); }
  std::vector<Thread> threads() override;
  int own_thread_id(int tid) override;
  uint64_t wakings(int tid) override;
  Registers registers(int tid) override;

 private:
  std::string proc_file(std::string_view name) const;
  File open_maps() const;
  Registers registers_of_blocked_thread(int tid) const;

  std::optional<Traced> traced_;
  int pid_;
  int live_tid_;  // the main thread may have exited before the others
  Descriptor memory_;
  std::unique_ptr<TargetFiles> files_;
  std::vector<Mapping> mappings_;  // as of the last call of modules()
  std::optional<PausedThreads> paused_;
  std::map<int, std::string> names_;  // of the threads
  std::optional<bool> has_own_ids_;   // as in a container
  bool inspecting_ = false;
  bool was_refused_ = false;  // a pause
  bool may_pause_ = true;
  std::vector<std::string> notes_;
};

}  // namespace pyext

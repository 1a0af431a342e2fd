#pragma once

#include "inspect/snapshot/saved_process.h"
#include "inspect/target/target_files.h"

namespace pyext::snapshot {

// One process of a snapshot. It opens none of this machine's files.
class SavedTarget final : public Target {
 public:
  // `process` must outlive it.
  explicit SavedTarget(const SavedProcess& process);
  SavedTarget(const SavedTarget&) = delete;
  SavedTarget& operator=(const SavedTarget&) = delete;

  // Whether memory or an answer that was not saved has been asked for since the last call.
  bool take_miss() { return std::exchange(has_missed_, false); }

  ProcessInfo info() override { return saved_.info; }
  const Architecture& architecture() override { return *saved_.architecture; }
  std::optional<Clocks> clocks() override { return saved_.clocks; }
  size_t read(Address address, std::span<std::byte> out) override;
  bool is_unsaved(Address address) override;
  bool wants_exact_reads() override { return true; }
  std::vector<Module> modules() override { return saved_.modules; }
  TargetFiles& files() override { return *files_; }
  std::optional<Crash> crash() override { return saved_.crash; }
  std::vector<Thread> threads() override;
  int own_thread_id(int tid) override;
  Registers registers(int tid) override;
  const SavedLibrary* saved_library(Address start) override;
  const SavedReport* saved_report() override { return &saved_.report; }

 private:
  const SavedProcess& saved_;
  std::unique_ptr<TargetFiles> files_;
  std::map<int, const SavedThread*> threads_;
  bool has_missed_ = false;
};

}  // namespace pyext::snapshot

#pragma once

#include <memory>
#include <unordered_map>

#include "inspect/snapshot/saved_process.h"

namespace pyext::snapshot {

// Shows another target, and keeps what is read of it during its first pause. After that pause it
// goes on showing that moment, as far as it has copied it, so the process need not wait while pyext
// thinks.
class Recorder final : public Target {
 public:
  explicit Recorder(Target& target);

  // How many bytes it has kept.
  uint64_t kept_bytes() const { return kept_bytes_; }
  // It holds a whole page for each piece that it keeps. Once it holds that many bytes, reads go on
  // but are not kept.
  void set_limit(uint64_t bytes) { limit_ = bytes; }
  bool has_hit_limit() const { return has_hit_limit_; }
  // Usually the bytes around a read are kept too, since a later question about the same object is
  // likely to need them. That does not hold for the elements of an array.
  void keep_surroundings(bool keeps) { keeps_surroundings_ = keeps; }

  // From now on it shows the target as that is, and keeps no more memory.
  void follow_target() { phase_ = Phase::kFollowing; }
  // All but the report and the libraries. It keeps nothing afterwards.
  SavedProcess take();

  ProcessInfo info() override { return phase_ == Phase::kBefore ? target_.info() : saved_.info; }
  std::string identity() override { return target_.identity(); }
  const Architecture& architecture() override { return target_.architecture(); }
  std::optional<Clocks> clocks() override { return is_frozen() ? saved_.clocks : target_.clocks(); }
  size_t read(Address address, std::span<std::byte> out) override;
  std::string omitted_file(Address address) override { return target_.omitted_file(address); }
  size_t read_omitted(Address address, std::span<std::byte> out) override {
    return target_.read_omitted(address, out);
  }
  bool wants_exact_reads() override { return true; }
  MemorySource& unrecorded() override { return target_; }
  std::vector<Module> modules() override;
  TargetFiles& files() override { return target_.files(); }
  std::optional<Crash> crash() override { return target_.crash(); }
  void while_stopped(const std::function<void()>& inspect) override;
  bool stands_still() override { return is_frozen() || target_.stands_still(); }
  std::vector<Thread> threads() override;
  int own_thread_id(int tid) override;
  uint64_t wakings(int tid) override { return target_.wakings(tid); }
  Registers registers(int tid) override;

 private:
  enum class Phase : uint8_t { kBefore, kPaused, kAfter, kFollowing };

  struct Page {
    std::array<std::byte, kSavedPageSize> bytes;
    size_t size = 0;    // that could be read
    uint64_t kept = 0;  // a bit for each 64 bytes
  };

  bool is_frozen() const { return phase_ == Phase::kPaused || phase_ == Phase::kAfter; }
  void copy_moment();
  // Null if it has not been copied, and is not to be.
  Page* page_at(Address start);
  void keep(Page& page, size_t offset, size_t count);

  Target& target_;
  Phase phase_ = Phase::kBefore;
  SavedProcess saved_;
  std::map<int, size_t> thread_positions_;  // in saved_.threads
  std::unordered_map<Address, std::unique_ptr<Page>> pages_;
  Page* last_page_ = nullptr;  // that was found there
  Address last_start_;
  uint64_t kept_bytes_ = 0;
  uint64_t limit_ = UINT64_MAX;
  bool has_hit_limit_ = false;
  bool keeps_surroundings_ = true;
};

}  // namespace pyext::snapshot

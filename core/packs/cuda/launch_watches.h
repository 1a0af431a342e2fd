#pragma once

#include <deque>
#include <map>
#include <set>

#include "control/function_traps.h"
#include "control/patterns.h"
#include "control/watches.h"
#include "packs/cuda/launch.h"

namespace pyext::cuda {

struct RecordedLaunch {
  uint64_t number = 0;
  std::string kernel;  // demangled
  Launch launch;
  ThreadStack host;

  // One line, with no end.
  std::string summary() const;
};

// break-on-launch.
class LaunchWatches final : public control::Watches {
 public:
  static constexpr size_t kRingSize = 1000;

  control::Patterns& patterns() { return wanted_->patterns; }
  int add(std::string pattern, bool only_records);

  bool is_active() const override { return !wanted_->patterns.empty(); }
  void update(control::Host& host, bool libraries_changed) override;
  void add_traps(std::vector<Address>& out) const override;
  bool has_trap(Address pc) const override {
    return !functions_.symbol_at(pc).empty() || lookups_.contains(pc);
  }
  control::Action on_trap(Address pc, control::Host& host) override;
  // The launches stay, until the next process makes one.
  void process_ended() override;
  std::unique_ptr<Watches> for_another_process() const override;

  // Oldest first.
  const std::deque<RecordedLaunch>& launches() const { return ring_; }
  // Null if there is none.
  const RecordedLaunch* latest_of(std::string_view kernel, int pid) const;

 private:
  struct Wanted {
    control::Patterns patterns{"break-on-launch"};
    std::set<int> only_recording;
  };
  struct PendingLookup {
    int tid = 0;
    Lookup lookup;
  };

  std::string name_of(Address function, Process& process);
  control::Action on_launch(std::string_view launcher, const Registers& registers,
                            control::Host& host);

  std::shared_ptr<Wanted> wanted_ = std::make_shared<Wanted>();
  control::FunctionTraps functions_{watched_functions()};
  std::multimap<Address, PendingLookup> lookups_;  // by where they return to
  std::map<Address, std::string> names_;           // of handles and stubs
  std::map<int, Address> in_stubs_launcher_;       // each thread's stack pointer there
  std::deque<RecordedLaunch> ring_;
  uint64_t count_ = 0;
  int pid_ = 0;  // whose launches those are
};

}  // namespace pyext::cuda

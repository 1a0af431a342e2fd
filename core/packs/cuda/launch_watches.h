#pragma once

#include <deque>
#include <map>
#include <set>

#include "control/function_traps.h"
#include "control/patterns.h"
#include "control/watches.h"
#include "packs/cuda/recorded_launch.h"

namespace pyext::cuda {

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
    return !functions_.symbol_at(pc).empty() || handles_.awaits_return(pc);
  }
  control::Action on_trap(Address pc, control::Host& host) override;
  // The launches stay, until the next process makes one.
  void process_ended() override;
  std::unique_ptr<Watches> for_another_process() const override;

  // Oldest first.
  const std::deque<RecordedLaunch>& launches() const { return ring_; }
  int pid_of_launches() const { return pid_; }

 private:
  struct Wanted {
    control::Patterns patterns{"break-on-launch"};
    std::set<int> only_recording;
  };
  // A thread's latest call of a launcher.
  struct Entered {
    Address pc;
    Address sp;
    Address return_address;
    int layer = 0;
    Launch launch;
  };

  bool passes_on_launch(std::string_view launcher, const Launch& launch, int tid,
                        const Registers& registers, Memory& memory);
  control::Action on_launch(std::string_view launcher, const Registers& registers,
                            control::Host& host);

  std::shared_ptr<Wanted> wanted_ = std::make_shared<Wanted>();
  control::FunctionTraps functions_{watched_functions()};
  Handles handles_;
  std::map<int, Entered> entered_;  // by thread
  std::deque<RecordedLaunch> ring_;
  uint64_t count_ = 0;
  int pid_ = 0;  // whose launches those are
};

}  // namespace pyext::cuda

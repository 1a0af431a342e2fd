#pragma once

#include "control/function_traps.h"
#include "control/patterns.h"
#include "control/watches.h"

namespace pyext::control {

// break-on-throw.
class ThrowWatches final : public Watches {
 public:
  ThrowWatches();

  Patterns& patterns() { return *patterns_; }

  bool is_active() const override { return !patterns_->empty(); }
  void update(Host& host, bool libraries_changed) override;
  void add_traps(std::vector<Address>& out) const override { traps_.add_addresses(out); }
  bool has_trap(Address pc) const override { return !traps_.symbol_at(pc).empty(); }
  Action on_trap(Address pc, Host& host) override;
  void process_ended() override { traps_.clear(); }
  std::unique_ptr<Watches> for_another_process() const override;

 private:
  std::shared_ptr<Patterns> patterns_ = std::make_shared<Patterns>("break-on-throw");
  FunctionTraps traps_;
};

}  // namespace pyext::control

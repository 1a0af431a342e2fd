#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "inspect/diagnose/ranks/verdict.h"

namespace pyext {

// The verdict on the processes of one report. A report of a single process has none, because all
// other ranks would seem to be missing.
class ReportVerdict {
 public:
  explicit ReportVerdict(double hang_seconds)
      : verdict_(std::make_unique<diagnose::JobVerdict>(hang_seconds)) {}

  void add(const ProcessStacks& process) {
    verdict_->add(process);
    if (has_several_) return;
    const Identity identity{process.host, process.pid, process.role.rank};
    has_several_ = first_ && first_ != identity;
    first_ = identity;
  }

  std::vector<diagnose::RankFinding> findings() const {
    return has_several_ ? verdict_->findings() : std::vector<diagnose::RankFinding>();
  }

 private:
  using Identity = std::tuple<std::optional<std::string>, int, std::optional<int>>;

  std::unique_ptr<diagnose::JobVerdict> verdict_;
  std::optional<Identity> first_;
  bool has_several_ = false;
};

}  // namespace pyext

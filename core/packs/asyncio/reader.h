#pragma once

#include <vector>

#include "inspect/values/values.h"

namespace pyext::asyncio {

// Adds the tasks that are suspended to a report, and names those that run on their threads' frames.
class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  std::vector<SuspendedFrames> suspended_stacks(Capture& capture) override;

  // Those among the tasks that were read last. They are found within the same pause.
  const std::vector<Finding>& deadlocks() const { return deadlocks_; }

 private:
  Values& values_;
  std::vector<Finding> deadlocks_;
};

}  // namespace pyext::asyncio

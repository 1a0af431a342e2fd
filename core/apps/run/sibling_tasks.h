#pragma once

#include <optional>
#include <vector>

#include "apps/run/launcher.h"
#include "support/file.h"

namespace pyext::run {

// The other tasks of this host, when srun or mpirun has started one `pyext run` for each. All of
// them soon fail after the first, and only that one's pyext is to report on them.
class SiblingTasks {
 public:
  bool exist() const { return task_.count_on_host > 1; }

  // Their processes. Nothing if another task has failed or ended before.
  std::optional<std::vector<int>> claim();

 private:
  Task task_ = own_task();
  Descriptor claim_;
};

}  // namespace pyext::run

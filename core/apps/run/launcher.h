#pragma once

#include <cstdint>

namespace pyext::run {

// What pyext knows of itself as a task of srun or mpirun. The defaults are those of a plain
// command.
struct Task {
  uint64_t count = 1;
  bool first_on_host = true;
  bool one_host = true;
  uint64_t count_on_host = 1;
};

// Only if the launcher started pyext itself: a shell within a job has the same variables.
Task own_task();

}  // namespace pyext::run

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "apps/run/signals.h"

namespace pyext::run {

// pyext usually shares the job's memory limit. When the OOM killer strikes, pyext too can get no
// page until the kernel takes the victim's memory, and with it the stack that pyext wants to read.
// So it holds some memory, and gives that back when a process is killed.
class MemoryReserve {
 public:
  MemoryReserve();
  ~MemoryReserve() { release(); }
  MemoryReserve(const MemoryReserve&) = delete;
  MemoryReserve& operator=(const MemoryReserve&) = delete;

  static uint64_t full_size();

  // Allocates nothing. The reserve is taken again a while later.
  void release();

  std::optional<Clock::time_point> next_due() const { return due_; }
  void run_due();

 private:
  std::span<std::byte> held_;
  std::optional<Clock::time_point> due_;
};

}  // namespace pyext::run

#pragma once

#include <array>
#include <cstdint>

#include "platform/memory/address.h"

namespace pyext::control {

// The guard inherits this descriptor, of the target's memory. Under Yama it could not open that
// itself, as only the target's ancestors and its tracer may.
inline constexpr int kGuardedMemory = 3;

// From a debugger to its guard: one for each method of Guard.
struct GuardMessage {
  enum class Kind : uint8_t { kTrap, kAgent, kWatchpoints, kNoWatchpoints, kRelease };

  Kind kind = Kind::kRelease;
  std::array<char, 7> code{};  // of a trap: what is there without any breakpoint
  Address address;
};

}  // namespace pyext::control

#pragma once

#include <span>
#include <vector>

#include "packs/torch/distributed/recorder.h"
#include "packs/torch/distributed/recorder_ring.h"

// Which entries of one group stand for an operation, and in what state that is.
namespace pyext::torch::distributed {

struct ChosenSlot {
  RingSlot slot;
  Operation::State state = Operation::State::kPending;
};

struct RecordingHabits {
  // ProcessGroupNCCL: each entry that its watchdog follows has a CUDA event until it is retired.
  bool has_events = false;
  // A collective finishes only after those before it.
  bool keeps_order = false;
};

// Both lists have the oldest first.
std::vector<ChosenSlot> choose_slots(std::span<const RingSlot> slots, RecordingHabits habits,
                                     Extent extent);

}  // namespace pyext::torch::distributed

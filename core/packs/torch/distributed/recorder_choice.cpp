#include "packs/torch/distributed/recorder_choice.h"

#include <algorithm>
#include <ranges>

namespace pyext::torch::distributed {
namespace {

constexpr size_t kReportedPending = 16;  // of collectives, and again of sends and receives
constexpr size_t kReportedFinished = 8;

Operation::State own_state(const RingSlot& slot, RecordingHabits habits) {
  if (slot.is_completed) return Operation::State::kFinished;
  if (!slot.is_retired) return Operation::State::kPending;
  return habits.has_events ? Operation::State::kFailed : Operation::State::kFinished;
}

// ProcessGroupNCCL records each member of a batch without an event, and never retires it. One more
// entry closes the batch, and has its state. The members say most about a batch of sends and
// receives. A batch of collectives has one number, so its closing entry stands for it.
std::vector<ChosenSlot> without_batches(std::span<const RingSlot> slots, RecordingHabits habits) {
  std::vector<ChosenSlot> found;
  std::vector<RingSlot> batch;
  for (const RingSlot& slot : slots) {
    if (habits.has_events && !slot.has_event && !slot.is_retired) {
      batch.push_back(slot);
      continue;
    }
    const Operation::State state = own_state(slot, habits);
    for (const RingSlot& member : batch) {
      if (member.is_p2p) found.push_back({member, state});
    }
    if (batch.empty() || !std::ranges::all_of(batch, &RingSlot::is_p2p))
      found.push_back({slot, state});
    batch.clear();
  }
  for (const RingSlot& member : batch) found.push_back({member, Operation::State::kPending});
  return found;
}

bool is_pending_slot(const ChosenSlot& each) {
  return each.state == Operation::State::kPending;
}

// An entry is not always retired: a collective that a CUDA graph has captured has no watchdog.
void finish_overtaken(std::vector<ChosenSlot>& slots) {
  bool is_overtaken = false;
  for (ChosenSlot& each : slots | std::views::reverse) {
    if (each.slot.is_p2p) continue;
    if (is_overtaken && is_pending_slot(each)) each.state = Operation::State::kFinished;
    is_overtaken |= each.state == Operation::State::kFinished;
  }
}

std::vector<ChosenSlot> part_for_report(const std::vector<ChosenSlot>& slots) {
  const auto is_collective = [](const ChosenSlot& each) { return !each.slot.is_p2p; };
  const auto first_pending = std::ranges::find_if(
      slots, [&](const ChosenSlot& each) { return is_collective(each) && is_pending_slot(each); });
  auto earlier = static_cast<size_t>(std::count_if(slots.begin(), first_pending, is_collective));
  size_t collectives = 0;
  size_t transfers = 0;
  std::vector<ChosenSlot> found;
  for (const ChosenSlot& each : slots) {
    bool is_wanted = false;
    if (is_pending_slot(each)) {
      is_wanted = ++(is_collective(each) ? collectives : transfers) <= kReportedPending;
    } else if (is_collective(each) && earlier > 0) {
      is_wanted = earlier-- <= kReportedFinished;
    }
    if (is_wanted || &each == &slots.back()) found.push_back(each);
  }
  return found;
}

}  // namespace

std::vector<ChosenSlot> choose_slots(std::span<const RingSlot> slots, RecordingHabits habits,
                                     Extent extent) {
  std::vector<ChosenSlot> found = without_batches(slots, habits);
  if (habits.keeps_order) finish_overtaken(found);
  return extent == Extent::kAll ? found : part_for_report(found);
}

}  // namespace pyext::torch::distributed

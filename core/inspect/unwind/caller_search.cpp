#include "inspect/unwind/caller_search.h"

#include <algorithm>
#include <cstdlib>

namespace pyext {
namespace {

// Nothing unless all have the same frame.
std::optional<Registers> sole_caller(const std::vector<Registers>& callers) {
  const auto differs = [&](const Registers& each) { return each.sp() != callers.front().sp(); };
  if (callers.empty() || std::ranges::any_of(callers, differs)) return std::nullopt;
  return callers.front();
}

}  // namespace

void CallerSearch::begin_thread() {
  constexpr size_t kInstructions = 50'000;
  constexpr int kSearches = 8;
  if (walker_) walker_->allow(kInstructions);
  searches_left_ = kSearches;
}

bool CallerSearch::is_return_address(Address address) {
  const Architecture& cpu = process_.architecture();
  return cpu.follows_call(process_.memory(), address) ||
         cpu.is_signal_trampoline(process_.memory(), address);
}

std::optional<Registers> CallerSearch::by_return(const Registers& frame, bool in_call) {
  if (!walker_) return std::nullopt;
  std::vector<Registers> callers = walker_->walk_to_returns(frame, in_call);
  std::erase_if(callers, [&](const Registers& each) { return !is_return_address(each.pc()); });
  return sole_caller(callers);
}

std::optional<Registers> CallerSearch::by_entry(const Registers& frame,
                                                std::optional<AddressRange> function) {
  // A function that aligns its stack has a frame whose size depends on where it starts.
  constexpr int64_t kLargestAlignment = 4096;
  if (!walker_ || searches_left_-- <= 0) return std::nullopt;
  const std::vector<Candidate> candidates = candidates_above(frame.sp());
  if (!function) function = function_called(candidates, frame.pc());
  if (!function) return std::nullopt;
  const AddressRange code = *function;
  std::vector<Registers> callers;
  const Address probe((frame.sp().value() / 16 * 16) + kWord);
  const auto probed = walker_->walk_from_entry(code, probe, frame);
  if (!probed) return std::nullopt;
  const Address expected = frame.sp() + static_cast<uint64_t>(probe - probed->sp);
  const auto shifted = walker_->walk_from_entry(code, probe + 16, frame);
  const bool is_fixed = shifted && shifted->sp == probed->sp + 16;
  for (const Candidate& each : candidates) {
    if (std::abs(each.slot - expected) > (is_fixed ? 0 : kLargestAlignment)) continue;
    const auto arrival = walker_->walk_from_entry(code, each.slot, frame);
    if (!arrival) return std::nullopt;  // The work has run out, so a rival may go unseen.
    if (arrival->sp == frame.sp()) callers.push_back(arrival->caller);
  }
  return sole_caller(callers);
}

// A call leaves its return address 8 bytes below a multiple of 16.
std::vector<CallerSearch::Candidate> CallerSearch::candidates_above(Address sp) {
  constexpr uint64_t kDepth = 64 << 10;
  constexpr size_t kMostCandidates = 128;
  std::vector<Candidate> candidates;
  for (Address slot(((sp.value() + 7) / 16 * 16) + kWord);
       slot < sp + kDepth && candidates.size() < kMostCandidates; slot = slot + 16) {
    const auto word = process_.memory().try_read<Address>(slot);
    if (!word) break;
    if (process_.libraries().at(*word) && is_return_address(*word))
      candidates.push_back({slot, *word});
  }
  return candidates;
}

std::optional<AddressRange> CallerSearch::function_called(const std::vector<Candidate>& candidates,
                                                          Address pc) {
  constexpr uint64_t kLargestFunction = 128 << 10;
  // Only the nearest entry before the pc can be its function's.
  Address nearest;
  for (const Candidate& each : candidates) {
    const auto target = process_.architecture().call_target(process_.memory(), each.return_address);
    if (target && *target <= pc) nearest = std::max(nearest, *target);
  }
  const AddressRange function{nearest, nearest + kLargestFunction};
  return nearest && function.contains(pc) ? std::optional(function) : std::nullopt;
}

}  // namespace pyext

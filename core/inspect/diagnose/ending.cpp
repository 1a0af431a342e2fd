#include "inspect/diagnose/ending.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "inspect/diagnose/evidence.h"

namespace pyext::diagnose {

const ThreadStack* ending_thread(const ProcessStacks& stacks) {
  return stacks.death && stacks.death->signal != 0 ? nullptr : dying_thread(stacks);
}

std::span<const Frame> ending_frames(const ProcessStacks& stacks) {
  const ThreadStack* thread = ending_thread(stacks);
  if (!thread) return {};
  std::span<const Frame> frames(thread->frames.begin(),
                                std::ranges::find_if(thread->frames, is_python));
  if (stacks.crash) {
    const auto handled = std::ranges::find_if(
        frames | std::views::reverse, [](const Frame& f) { return f.site->signal_trampoline; });
    frames = {handled.base(), frames.end()};
  }
  return {std::ranges::find_if(frames, [](const Frame& f) { return f.site->glue != kRuntimeGlue; }),
          frames.end()};
}

bool has_cause(std::span<const Finding> findings) {
  constexpr auto kSymptoms =
      std::to_array<std::string_view>({"null_pointer", "wild_pointer", "abort", "import"});
  return std::ranges::any_of(findings, [&](const Finding& each) {
    return !each.is_guess && std::ranges::count(kSymptoms, each.kind) == 0;
  });
}

}  // namespace pyext::diagnose

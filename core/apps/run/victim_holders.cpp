#include "apps/run/victim_holders.h"

#include "apps/run/memory_reserve.h"
#include "inspect/diagnose/death.h"
#include "inspect/heap/survey.h"
#include "support/best_effort.h"

namespace pyext::run {
namespace {

// The kernel takes the memory two seconds after the kill, and the rest of the job waits for it.
constexpr std::chrono::milliseconds kVictimTime(1000);
constexpr size_t kNamedHolders = 3;

void add_to_finding(const heap::Survey& survey, Finding& finding) {
  const bool is_whole = survey.cut == heap::Survey::Cut::kNone;
  for (const heap::Holder& holder : survey.holders) {
    if (!holder.device.empty()) continue;
    if (finding.facts.try_emplace("holder", holder.place.path).second) {
      finding.facts["holder_scope"] = holder.place.scope;
      finding.facts["holder_bytes"] = static_cast<int64_t>(holder.bytes);
      finding.facts["holder_search"] = is_whole ? "whole" : "partial";
      finding.evidence.emplace_back(
          is_whole ? "The largest holders of its memory:"
                   : "The largest holders in the part of its memory that pyext could search:");
    }
    finding.evidence.push_back("  " + heap::holder_line(holder, diagnose::memory_text));
  }
}

}  // namespace

void add_holders(Stop& stop, const Reaping& reaping, Clock::time_point since,
                 ProcessStacks& victim) {
  if (!stop.installation().python || victim.findings.empty()) return;
  best_effort("find what held its memory", victim.notes, [&] {
    const auto left =
        std::chrono::duration_cast<std::chrono::milliseconds>(since + kVictimTime - Clock::now());
    if (left.count() <= 0) throw Error("reading its stacks took all the time that there was.");
    // Reading the stacks has taken a part of the reserve.
    const uint64_t memory = MemoryReserve::full_size() * 5 / 8;
    const heap::Survey survey =
        heap::take_survey(stop, {.holders = kNamedHolders, .time = left, .memory = memory});
    if (reaping.has_begun()) throw Error("the kernel had begun to take that memory away.");
    add_to_finding(survey, victim.findings.front());
  });
}

}  // namespace pyext::run

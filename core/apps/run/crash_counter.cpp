#include "apps/run/crash_counter.h"

#include <algorithm>

#include "inspect/stack/rank_list.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr size_t kPidsNamed = 3;

// These say nothing but the place, which the stack has too, and numbers that differ by chance.
bool message_differs_by_chance(const Finding& finding) {
  return finding.kind == "wild_pointer" || finding.kind == "stack_overflow" ||
         finding.kind == "out_of_memory" || finding.kind == "killed";
}

// "SIGSEGV", or "exit".
std::string kind_of_end(const ProcessStacks& process) {
  const int signal = process.crash ? process.crash->signal : process.death.value_or(Death{}).signal;
  return signal == 0 ? "exit" : signal_name(signal);
}

std::string signature(const Frame& frame) {
  const Site& site = *frame.site;
  std::string text = fmt::format("{} {} {} {} {} {}\n", site.function, site.file, site.line,
                                 site.annotations_key(), site.module, site.offset);
  if (!frame.locals) return text;
  for (const ShownVariable& variable : *frame.locals)
    text += fmt::format("{}={}\n", variable.name, variable.value);
  return text;
}

std::string signature(const ProcessStacks& process) {
  const int tid = process.crash ? process.crash->tid : process.death.value_or(Death{}).tid;
  std::string text = kind_of_end(process) + "\n";
  for (const Finding& finding : process.findings)
    text += (message_differs_by_chance(finding) ? finding.kind : finding.message()) + "\n";
  const auto thread = std::ranges::find(process.threads, tid, &ThreadStack::tid);
  // Without a stack, nothing shows that two crashes are the same.
  if (thread == process.threads.end() || thread->frames.empty())
    return text + std::to_string(process.pid);
  // The depth of a runaway recursion differs by chance.
  const bool overflowed =
      std::ranges::count(process.findings, "stack_overflow", &Finding::kind) > 0;
  std::set<const Site*> seen;
  for (const Frame& frame : thread->frames) {
    // The interpreter's frames change as it specializes the code that it runs often.
    if (frame.folded) continue;
    if (!overflowed || seen.insert(frame.site.get()).second) text += signature(frame);
  }
  return text;
}

}  // namespace

bool CrashCounter::add(const ProcessStacks& process) {
  const auto [entry, is_new] = positions_.try_emplace(signature(process), counts_.size());
  if (is_new) counts_.push_back({process.pid, kind_of_end(process)});
  Count& count = counts_[entry->second];
  ++count.total;
  if (process.role.rank && *process.role.rank < RankList::kLimit)
    count.ranks.insert(*process.role.rank);
  if (!is_new && ++count.unreported <= kPidsNamed)
    count.some_unreported_pids.push_back(std::to_string(process.pid));
  return is_new;
}

std::vector<std::string> CrashCounter::take_counts() {
  std::vector<std::string> lines;
  for (Count& count : counts_) {
    const size_t more = std::exchange(count.unreported, 0);
    if (more == 0) continue;
    std::vector<std::string> pids = std::exchange(count.some_unreported_pids, {});
    if (more > pids.size()) pids.push_back(count_of(more - pids.size(), "other"));
    const std::string ranks =
        count.ranks.size() > 1
            ? ", in ranks " + RankList::of({count.ranks.begin(), count.ranks.end()}).text()
            : "";
    lines.push_back(
        fmt::format("{} more {} died of the same {} as process {}: {}. That makes {} times{}.",
                    with_commas(more), more == 1 ? "process" : "processes", count.end,
                    count.first_pid, list_of(pids), with_commas(count.total), ranks));
  }
  return lines;
}

}  // namespace pyext::run

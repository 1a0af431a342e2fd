#include "inspect/report/job_summary.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/report/paths.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kLongestSummaryCommand = 60;

std::string signature(const std::vector<Frame>& frames) {
  std::string text;
  for (const Frame& frame : frames) {
    const Site& site = *frame.site;
    if (frame.folded || site.glue == kRuntimeGlue || site.inlined) continue;
    text += fmt::format("{} {} {} {}\n", site.function, base_name(site.file), site.line,
                        site.annotations_key());
  }
  return text;
}

// Threads without Python, and the C library's frames, differ by chance.
std::string signature(const ProcessStacks& process) {
  std::set<std::string> threads;
  for (const ThreadStack& thread : process.threads) {
    const bool crashed = process.crash && process.crash->tid == thread.tid;
    if (!crashed && !thread.device && std::ranges::none_of(thread.frames, is_python)) continue;
    threads.insert((thread.device ? signature(thread.device->frames) + "launched by\n" : "") +
                   signature(thread.frames));
  }
  for (const SuspendedStack& each : process.suspended) threads.insert(signature(each.frames));
  const JobRole& role = process.role;
  std::string key =
      fmt::format("{} {} {} {}", role.rank.has_value(), role.child_of_rank.has_value(),
                  collective_text(role), process.crash ? process.crash->signal : 0);
  if (process.python_version.empty() && !process.command.empty()) key += process.command[0];
  if (process.death)
    key += fmt::format(" died {} {}", process.death->signal, process.death->status.value_or(0));
  for (const Finding& finding : process.findings) key += " " + finding.kind;
  for (const std::string& thread : threads) key += "\n" + thread;
  return key;
}

// Of the first thread, or in a deadlock of the first that is a part of it.
std::string place_of(const ProcessStacks& process) {
  auto thread = process.threads.begin();
  const auto deadlock = std::ranges::find(process.findings, "deadlock", &Finding::kind);
  if (!process.crash && !process.death && deadlock != process.findings.end()) {
    thread = std::ranges::find_if(process.threads, [&](const ThreadStack& each) {
      return std::ranges::count(deadlock->tids, each.tid) > 0;
    });
  }
  const Frame* frame =
      thread == process.threads.end() ? nullptr : innermost_own_frame(thread->frames);
  if (!frame)
    return process.command.empty() ? "in native code"
                                   : "running " + command_text(process, kLongestSummaryCommand);
  const Site& site = *frame->site;
  return fmt::format("in {} at {}:{}", site.function,
                     library_path(site.file).value_or(base_name(site.file)), site.line);
}

bool is_deadlocked(const ProcessStacks& process) {
  return std::ranges::count(process.findings, "deadlock", &Finding::kind) > 0;
}

std::string activity(const ProcessStacks& process) {
  if (process.crash)
    return fmt::format("crashed with {} {}", signal_name(process.crash->signal), place_of(process));
  if (const std::optional<Death>& death = process.death) {
    return death->status
               ? fmt::format("exited with status {} {}", *death->status, place_of(process))
               : fmt::format("died of {} {}", signal_name(death->signal), place_of(process));
  }
  if (is_deadlocked(process)) return "deadlocked " + place_of(process);
  return process.role.collective.empty() ? place_of(process)
                                         : "in " + collective_text(process.role);
}

std::string ranks_text(const std::set<int>& ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", ranges_text(ranks));
}

std::string process_text(const auto& process) {
  return fmt::format("process {}{}", process.pid, process.host ? " on " + *process.host : "");
}

}  // namespace

std::string ranges_text(const std::set<int>& numbers) {
  std::string text;
  for (auto first = numbers.begin(); first != numbers.end();) {
    int last = *first;
    text += fmt::format("{}{}", text.empty() ? "" : ",", last);
    const int start = last;
    while (++first != numbers.end() && *first - 1 == last) ++last;
    if (last > start) text += fmt::format("-{}", last);
  }
  return text;
}

void JobSummary::add(ProcessStacks process) {
  verdict_.add(process);
  const JobRole role = process.role;
  Group& group = groups_[signature(process)];
  // Without a host, as in a core, equal pids may be those of different machines.
  const size_t number =
      process.host
          ? processes_.try_emplace({*process.host, process.pid, role.rank}, count_).first->second
          : count_;
  const bool is_new = number == count_;
  count_ += is_new ? 1 : 0;
  group.has_first_report = group.has_first_report || is_new;
  if (!group.members.insert(number).second) return;
  if (!is_new) changed_.insert(number);
  if (group.members.size() == 1 || role.rank < group.first.role.rank)
    group.first = std::move(process);
  if (const auto rank = role.rank ? role.rank : role.child_of_rank) group.ranks.insert(*rank);
  if (!role.rank) return;
  ranks_.insert(*role.rank);
  world_size_ = std::max(world_size_, role.world_size.value_or(*role.rank));
}

std::string JobSummary::members(const Group& group) {
  const size_t count = group.members.size();
  if (group.first.role.rank) return ranks_text(group.ranks);
  if (!group.ranks.empty())
    return fmt::format("{} {} of {}", count, count == 1 ? "child" : "children",
                       ranks_text(group.ranks));
  return process_text(group.first) +
         (count > 1 ? fmt::format(" and {} more", with_commas(count - 1)) : "");
}

std::string JobSummary::missing_ranks() const {
  std::string text;
  int next = 0;
  const auto add_gap = [&](int end) {
    if (end > next) text += fmt::format("{}{}", text.empty() ? "" : ",", next);
    if (end - 1 > next) text += fmt::format("-{}", end - 1);
  };
  for (const int rank : ranks_) {
    add_gap(rank);
    next = std::min(rank, INT32_MAX - 1) + 1;
  }
  add_gap(world_size_);
  return text;
}

std::string JobSummary::remarks(const Style& style) const {
  std::string out;
  const auto add = [&](const std::string& remark) { out += "  " + style.warning(remark) + "\n"; };
  if (const std::string missing = missing_ranks(); !missing.empty())
    add(fmt::format("no report of rank{} {}", parse_unsigned(missing) ? "" : "s", missing));
  if (!changed_.empty()) {
    add(fmt::format("{} {} listed more than once, from reports that differ",
                    with_commas(changed_.size()),
                    changed_.size() == 1 ? "process is" : "processes are"));
  }
  for (const UnreadableProcess& process : unreadable_) {
    add(fmt::format("{}{} could not be read: {}", process_text(process),
                    process.name.empty() ? "" : " (" + process.name + ")", process.reason));
  }
  return out;
}

std::string JobSummary::text(const TextOptions& options) const {
  std::vector<const Group*> order;
  order.reserve(groups_.size());
  for (const auto& [key, group] : groups_) order.push_back(&group);
  std::ranges::sort(order, {}, [](const Group* group) {
    const ProcessStacks& first = group->first;
    return std::tuple(!first.crash && !first.death && !is_deadlocked(first),
                      !group->has_first_report, !first.role.rank, group->members.size(),
                      first.role.rank, first.pid);
  });
  const Style& style = options.style;
  std::string out;
  for (const diagnose::RankFinding& each : verdict_.findings())
    out += findings_as_text({each.finding}, style) + "\n";
  for (const Group* group : order) {
    for (const Finding& finding : group->first.findings) {
      if (finding.kind != "deadlock") continue;
      if (finding.pids.empty()) out += style.heading(fmt::format("In {}:", members(*group))) + "\n";
      out += findings_as_text({finding}, style) + "\n";
    }
  }
  out += style.heading(fmt::format("{} {} with {}", with_commas(count_),
                                   count_ == 1 ? "process" : "processes",
                                   count_of(order.size(), "distinct stack"))) +
         "\n";
  for (const Group* group : order)
    out += Style::plain(fmt::format("  {} {}", members(*group), activity(group->first))) + "\n";
  out += remarks(style);
  for (const Group* group : order) {
    const std::string shown =
        group->ranks.empty() ? "" : fmt::format(" ({})", process_text(group->first));
    ProcessStacks rest = group->first;
    std::erase_if(rest.findings, [](const Finding& each) { return each.kind == "deadlock"; });
    out += "\n" + style.heading(fmt::format("== {}{}", members(*group), shown)) + "\n" +
           stacks_as_text(rest, options);
  }
  return out;
}

}  // namespace pyext

#include "inspect/report/job_summary.h"

#include <algorithm>
#include <tuple>

#include "inspect/report/stack_signature.h"
#include "support/digest.h"
#include "support/text.h"

namespace pyext {
namespace {

// A large job that is moving has thousands of distinct stacks. Failures get as many samples again.
constexpr size_t kMostSamples = 1000;
constexpr size_t kMostGroupsShown = 100;  // without --full
// A group with more lines shows the first few, and sums up the rest in one.
constexpr size_t kMostLinesOfGroup = 8;
constexpr size_t kLinesBeforeSum = 4;
constexpr size_t kMostUnreadableShown = 1000;

// Any number may stand in a process's environment.
int listed_rank(const JobRole& role) {
  const int rank = role.rank.value_or(role.child_of_rank.value_or(-1));
  return rank < RankList::kLimit ? rank : -1;
}

std::string process_text(int pid, const std::optional<std::string>& host) {
  return fmt::format("process {}{}", pid, host ? " on " + *host : "");
}

std::string processes_text(size_t count) {
  return with_commas(count) + (count == 1 ? " process" : " processes");
}

// Finds the first finding that blames a process. Pids repeat across hosts, and ranks across jobs.
class Suspects {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  explicit Suspects(const std::vector<diagnose::RankFinding>& findings) {
    for (size_t i = 0; i < findings.size(); ++i) {
      pids_.emplace_back(findings[i].finding.pids.begin(), findings[i].finding.pids.end());
      for (const int rank : findings[i].ranks) by_rank_.emplace(rank, i);
    }
  }

  size_t finding_of(int pid, int rank) const {
    for (auto [each, end] = by_rank_.equal_range(rank); each != end; ++each) {
      if (pids_[each->second].contains(pid)) return each->second;
    }
    return kNone;
  }

 private:
  std::multimap<int, size_t> by_rank_;
  std::vector<std::set<int>> pids_;  // of each finding
};

}  // namespace

// Puts the lines and the groups in order, and leaves out those beyond the limits.
class JobSummary::Layout {
 public:
  Layout(const JobSummary& summary, const Suspects& suspects, size_t most_groups) {
    std::vector<std::vector<Row>> groups;
    groups.reserve(summary.groups_.size());
    for (const auto& [signature, group] : summary.groups_)
      groups.push_back(rows_of(group, suspects));
    std::ranges::sort(groups, {}, [](const std::vector<Row>& rows) { return rows[0].order; });
    for (std::vector<Row>& rows : groups) {
      if (shown_.size() == most_groups) {
        ++groups_left_out_;
        for (const Row& row : rows) processes_left_out_ += row.size();
        continue;
      }
      shown_.push_back(joined(rows));
      std::ranges::move(rows, std::back_inserter(rows_));
    }
    std::ranges::stable_sort(rows_, {}, &Row::order);
  }

  std::string deadlocks(const Style& style) const {
    std::string out;
    for (const Row& whole : shown_) {
      if (!whole.group->sample) continue;
      for (const Finding& finding : whole.group->sample->findings) {
        if (finding.kind != "deadlock") continue;
        if (finding.pids.empty()) out += style.heading("In " + members_text(whole) + ":") + "\n";
        out += findings_as_text({finding}, style) + "\n";
      }
    }
    return out;
  }

  std::string lines(bool is_full) const {
    std::string out;
    for (const Row& row : rows_) {
      const Activity& activity = row.group->activity;
      out += Style::plain(fmt::format("  {} {}{}{}", members_text(row), activity.start,
                                      meetings_text(row), activity.end));
      out += '\n';
    }
    if (groups_left_out_ == 0) return out;
    return out + fmt::format("  … {} with {}{}\n", processes_text(processes_left_out_),
                             count_of(groups_left_out_, "other stack"),
                             is_full ? "" : ". --full shows more");
  }

  std::string samples(const TextOptions& options) const {
    std::string out;
    for (const Row& whole : shown_) {
      const ProcessStacks* sample = whole.group->sample.get();
      std::string heading = "== " + members_text(whole);
      if (sample && listed_rank(sample->role) >= 0)
        heading += " (" + process_text(sample->pid, sample->host) + ")";
      out += "\n" + options.style.heading(heading) + "\n";
      if (!sample) {
        out += options.style.warning(
                   "There were too many distinct stacks to keep this one. Merge fewer reports.") +
               "\n";
        continue;
      }
      ProcessStacks rest = *sample;
      std::erase_if(rest.findings, [](const Finding& each) { return each.kind == "deadlock"; });
      out += stacks_as_text(rest, options);
    }
    return out;
  }

 private:
  // One or more lines of a group, which are shown as one.
  struct Row {
    const Group* group = nullptr;
    std::vector<const std::pair<const Meeting, Line>*> lines;
    std::tuple<size_t, bool, bool, bool, size_t, int, int> order;

    size_t size() const {
      size_t count = 0;
      for (const auto* each : lines) count += each->second.members.size();
      return count;
    }
  };

  static Row row_of(const Group& group, decltype(Row::lines) lines, size_t finding) {
    Row row{&group, std::move(lines)};
    int rank = INT32_MAX;
    bool has_first_report = false;
    for (const auto* each : row.lines) {
      has_first_report = has_first_report || each->second.has_first_report;
      for (const Member& member : each->second.members) rank = std::min(rank, member.rank);
    }
    row.order = {finding,
                 !group.activity.is_failure,
                 !has_first_report,
                 !group.has_ranks,
                 row.size(),
                 group.has_ranks ? rank : 0,
                 row.lines[0]->second.members[0].pid};
    return row;
  }

  static Row joined(std::span<const Row> rows) {
    decltype(Row::lines) lines;
    for (const Row& row : rows) std::ranges::copy(row.lines, std::back_inserter(lines));
    return row_of(*rows[0].group, std::move(lines), std::get<0>(rows[0].order));
  }

  static std::vector<Row> rows_of(const Group& group, const Suspects& suspects) {
    std::vector<Row> rows;
    for (const auto& line : group.lines) {
      size_t finding = Suspects::kNone;
      for (const Member& member : line.second.members)
        finding = std::min(finding, suspects.finding_of(member.pid, member.rank));
      rows.push_back(row_of(group, {&line}, finding));
    }
    std::ranges::stable_sort(rows, {}, &Row::order);
    if (rows.size() <= kMostLinesOfGroup) return rows;
    rows[kLinesBeforeSum] = joined(std::span(rows).subspan(kLinesBeforeSum));
    rows.resize(kLinesBeforeSum + 1);
    rows.shrink_to_fit();
    return rows;
  }

  static std::string members_text(const Row& row) {
    std::vector<int> ranks;
    for (const auto* each : row.lines) {
      for (const Member& member : each->second.members) {
        if (member.rank >= 0) ranks.push_back(member.rank);
      }
    }
    const size_t count = row.size();
    if (ranks.empty()) {
      const Line& first = row.lines[0]->second;
      return process_text(first.members[0].pid, first.host) +
             (count > 1 ? fmt::format(" and {} more", with_commas(count - 1)) : "");
    }
    std::string text = ranks_text(RankList::of(std::move(ranks)));
    if (row.group->has_ranks) return text;
    return fmt::format("{} {} of {}", with_commas(count), count == 1 ? "child" : "children", text);
  }

  // " #4 of group 2 [2-3]", or " #4 to #9 of 12 groups".
  static std::string meetings_text(const Row& row) {
    std::set<uint64_t> sequences;
    std::set<std::string_view> groups;
    for (const auto* each : row.lines) {
      if (each->first.sequence) sequences.insert(*each->first.sequence);
      groups.insert(each->first.group);
    }
    std::string text = sequences.empty() ? "" : fmt::format(" #{}", *sequences.begin());
    if (sequences.size() > 1) text += fmt::format(" to #{}", *sequences.rbegin());
    if (groups.size() > 1) return text + " of " + count_of(groups.size(), "group");
    return groups.begin()->empty() ? text : fmt::format("{} of {}", text, *groups.begin());
  }

  std::vector<Row> rows_;
  std::vector<Row> shown_;  // each has all lines of a group
  size_t groups_left_out_ = 0;
  size_t processes_left_out_ = 0;
};

void JobSummary::add(ProcessStacks process) {
  verdict_.add(process);
  const JobRole& role = process.role;
  const int rank = listed_rank(role);
  const auto [entry, is_new_group] = groups_.try_emplace(stack_signature(process));
  Group& group = entry->second;
  if (is_new_group) group = {activity_of(process), role.rank.has_value()};
  Line& line =
      group.lines[group.activity.is_collective ? Meeting{process_group_text(role), role.sequence}
                                               : Meeting()];

  // Without a host, as in a core, equal pids may be those of different machines.
  bool is_new = true;
  if (process.host) {
    const uint64_t identity =
        digest_of_text(fmt::format("{} {} {}", process.pid, role.rank.value_or(-1), *process.host));
    const auto first = first_lines_.try_emplace(identity, &line);
    is_new = first.second;
    if (!is_new && (first.first->second == &line || !later_lines_[identity].insert(&line).second))
      return;
  }
  count_ += is_new ? 1 : 0;
  line.has_first_report = line.has_first_report || is_new;
  if (line.members.empty()) line.host = process.host;
  line.members.push_back({process.pid, rank});
  if (role.rank && rank >= 0) {
    has_report_.resize(std::max(has_report_.size(), static_cast<size_t>(rank) + 1));
    has_report_[static_cast<size_t>(rank)] = true;
    if (role.world_size <= RankList::kLimit)
      world_size_ = std::max(world_size_, role.world_size.value_or(0));
  }
  keep_if_sample(group, std::move(process));
}

// The lowest rank is the sample, so that the order of the reports does not matter.
void JobSummary::keep_if_sample(Group& group, ProcessStacks process) {
  if (group.sample) {
    if (process.role.rank < group.sample->role.rank) *group.sample = std::move(process);
  } else if (samples_ < (group.activity.is_failure ? 2 : 1) * kMostSamples) {
    ++samples_;
    group.sample = std::make_unique<ProcessStacks>(std::move(process));
  }
}

void JobSummary::add_unreadable(UnreadableProcess process) {
  if (++unreadable_count_ <= kMostUnreadableShown) unreadable_.push_back(std::move(process));
}

RankList JobSummary::missing_ranks() const {
  std::vector<int> missing;
  for (int rank = 0; rank < std::max(world_size_, static_cast<int>(has_report_.size())); ++rank) {
    const auto index = static_cast<size_t>(rank);
    if (index >= has_report_.size() || !has_report_[index]) missing.push_back(rank);
  }
  return RankList::of(std::move(missing));
}

std::string JobSummary::remarks(const Style& style) const {
  std::string out;
  const auto add = [&](const std::string& remark) { out += "  " + style.warning(remark) + "\n"; };
  if (const RankList missing = missing_ranks(); !missing.empty())
    add("no report of " + ranks_text(missing));
  if (!later_lines_.empty()) {
    add(fmt::format("{} {} listed more than once, from reports that differ",
                    processes_text(later_lines_.size()), later_lines_.size() == 1 ? "is" : "are"));
  }
  for (const UnreadableProcess& process : unreadable_) {
    add(fmt::format("{}{} could not be read: {}", process_text(process.pid, process.host),
                    process.name.empty() ? "" : " (" + process.name + ")", process.reason));
  }
  if (const size_t more = unreadable_count_ - unreadable_.size(); more > 0)
    add(fmt::format("{} more could not be read. --json lists all", with_commas(more)));
  return out;
}

std::string JobSummary::text(const TextOptions& options) const {
  const Style& style = options.style;
  const std::vector<diagnose::RankFinding> findings = verdict_.findings();
  const Layout layout(*this, Suspects(findings), options.full ? kMostSamples : kMostGroupsShown);
  std::string out;
  for (const diagnose::RankFinding& each : findings)
    out += findings_as_text({each.finding}, style) + "\n";
  out += layout.deadlocks(style);
  out +=
      style.heading(processes_text(count_) + " with " + count_of(groups_.size(), "distinct stack"));
  return out + "\n" + layout.lines(options.full) + remarks(style) + layout.samples(options);
}

}  // namespace pyext

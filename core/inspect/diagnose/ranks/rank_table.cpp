#include "inspect/diagnose/ranks/rank_table.h"

#include <algorithm>
#include <csignal>

#include "inspect/stack/library_path.h"
#include "support/text.h"

namespace pyext::diagnose::ranks {
namespace {

constexpr size_t kLongestTask = 100;

template <class T>
const T* shared(std::set<T>& pool, T value) {
  return &*pool.insert(std::move(value)).first;
}

// A crash in a library's own thread has no Python line, so the main thread's stands for it.
SourcePlace main_place(const ProcessStacks& process) {
  for (const ThreadStack& thread : process.threads) {
    if (const Frame* frame = innermost_own_frame(thread.frames))
      return {frame->site->function, frame->site->file, frame->site->line};
  }
  return {};
}

bool runs_users_code(const ThreadStack& thread) {
  const Frame* frame = innermost_own_frame(thread.frames);
  return frame && !library_path(frame->site->file);
}

bool has_long_waited(const ProcessStacks& process) {
  if (!process.role.state || !process.time) return false;
  const auto is_old = [&](const Operation& each) {
    return each.state == Operation::State::kPending && each.issued &&
           *each.issued + kShortestWatchdogSeconds < process.time;
  };
  return std::ranges::any_of(process.role.state->groups, [&](const ProcessGroup& group) {
    return std::ranges::any_of(group.operations, is_old);
  });
}

std::optional<End> end_of(const ProcessStacks& process) {
  using enum End::Kind;
  if (const std::optional<Crash>& crash = process.crash) {
    return End{crash->signal == SIGABRT ? kAbort : kViolent,
               "crashed with " + signal_name(crash->signal)};
  }
  const std::optional<Death>& death = process.death;
  if (!death) return std::nullopt;
  if (death->status) {
    return End{*death->status == 0 ? kSuccess : kOwnError,
               fmt::format("exited with status {}", *death->status)};
  }
  if (death->out_of_memory) return End{kViolent, "was killed by the kernel for lack of memory"};
  return End{death->signal == SIGKILL && !has_long_waited(process) ? kViolent : kTerminated,
             "was killed by " + signal_name(death->signal)};
}

}  // namespace

uint64_t element_count(std::span<const Operand> operands) {
  uint64_t total = 0;
  for (const Operand& operand : operands) {
    uint64_t count = 1;
    for (const int64_t size : operand.sizes) count *= static_cast<uint64_t>(size);
    total += count;
  }
  return total;
}

const Collective* Membership::current() const {
  const auto pending = std::ranges::find_if(*history, &Collective::is_pending);
  if (pending != history->end()) return &*pending;
  return history->empty() ? nullptr : &history->back();
}

const Membership* Rank::membership(const Group* group) const {
  const auto found = std::ranges::find(memberships, group, &Membership::group);
  return found == memberships.end() ? nullptr : &*found;
}

ProcessRecord RankTable::record_of(const ProcessStacks& process) {
  const std::optional<End> end = end_of(process);
  const auto is_deadlock = [](const Finding& each) {
    return each.kind == "deadlock" && !each.is_guess;
  };
  return {process.pid,
          process.parent,
          shared(texts_, process.host.value_or("")),
          shared(places_, main_place(process)),
          end ? shared(ends_, *end) : nullptr,
          process.suspension,
          std::ranges::any_of(process.findings, is_deadlock)};
}

void RankTable::add_group(Rank& rank, const ProcessGroup& group) {
  Membership membership{
      shared(groups_, {group.name, group.backend, group.members, group.description,
                       group.is_default, group.queues_on_device})};
  History history;
  bool has_pending = false;
  for (const Operation& each : group.operations) {
    const bool is_pending = each.state == Operation::State::kPending;
    const bool is_transfer = each.kind != Operation::Kind::kCollective;
    if (is_transfer ? !is_pending : !each.sequence) continue;
    Call content{each.kind, each.name, each.peer, each.tag, {}, {}, shared(places_, each.place)};
    // Its sizes may differ on every rank and in every call, and are never compared.
    if (each.name != "all_to_all") {
      content.inputs = each.inputs;
      content.outputs = each.outputs;
    }
    const Call* call = shared(calls_, std::move(content));
    if (is_transfer) {
      rank.transfers.push_back({membership.group, call, each.issued, each.is_awaited});
      continue;
    }
    history.push_back({each.sequence.value_or(0), call, each.state});
    if (!has_pending) membership.issued = each.issued;
    has_pending = has_pending || is_pending;
    membership.is_awaited = membership.is_awaited || (is_pending && each.is_awaited);
  }
  std::ranges::stable_sort(history, {}, &Collective::sequence);
  membership.last_issued = group.last_issued;
  if (!history.empty())
    membership.last_issued = std::max(group.last_issued.value_or(0), history.back().sequence);
  membership.history = shared(histories_, std::move(history));
  rank.memberships.push_back(membership);
}

void RankTable::identify_former_groups() {
  constexpr size_t kMostNamesakes = 64;
  const auto identify = [&](const Rank& rank, const Group& former) {
    const Group* found = nullptr;
    size_t tried = 0;
    for (auto each = groups_.lower_bound({former.name, former.backend});
         each != groups_.end() && each->name == former.name && each->backend == former.backend &&
         tried++ < kMostNamesakes;
         ++each) {
      if (!each->is_being_made && each->members.contains(rank.number) &&
          (!each->is_default || std::cmp_equal(each->members.size(), rank.world_size)))
        found = &*each;
    }
    return found;
  };
  for (Rank& rank : ranks_) {
    if (!rank.has_left) continue;
    rank.transfers.clear();
    for (Membership& each : rank.memberships) each.group = identify(rank, *each.group);
    std::erase_if(rank.memberships, [](const Membership& each) { return !each.group; });
  }
}

void RankTable::add(const ProcessStacks& process) {
  const JobRole& role = process.role;
  if (!role.rank) {
    if (role.child_of_rank) {
      workers_.push_back({record_of(process), *role.child_of_rank,
                          shared(texts_, shortened(role.task, kLongestTask))});
    }
    return;
  }
  if (*role.rank < 0 || *role.rank >= RankList::kLimit) return;
  Rank& rank = ranks_.emplace_back(
      Rank{record_of(process), *role.rank,
           std::clamp(role.world_size.value_or(0), 0, RankList::kLimit), shared(texts_, role.job),
           process.time, std::ranges::count_if(process.threads, runs_users_code) > 1});
  rank.call = shared(texts_, role.collective);
  if (!role.state) return;
  const RankState& state = *role.state;
  rank.lacks_history = !state.how_to_record.empty();
  rank.memberships.reserve(state.groups.size());
  for (const ProcessGroup& group : state.groups) {
    add_group(rank, group);
    rank.has_left = rank.has_left || group.members.empty();
  }
  if (const std::optional<Rendezvous>& joins = state.rendezvous)
    rank.joins =
        shared(groups_, {joins->group, "", joins->members, joins->function, false, false, true});
  if (state.worker) {
    rank.worker_pid = state.worker->pid;
    rank.worker_name = shared(texts_, state.worker->name);
  }
  if (how_to_record_.empty()) how_to_record_ = state.how_to_record;
}

}  // namespace pyext::diagnose::ranks

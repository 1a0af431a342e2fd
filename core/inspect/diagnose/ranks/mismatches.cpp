#include "inspect/diagnose/ranks/mismatches.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "inspect/diagnose/ranks/rank_text.h"
#include "support/text.h"

namespace pyext::diagnose::ranks {
namespace {

constexpr size_t kMostSidesShown = 6;
constexpr size_t kMostOperandsShown = 3;

// Which tensors must be alike on all ranks. A list of shards may be uneven, but not its total. The
// backends do not agree on which tensors of a scatter are its outputs.
struct Agreement {
  std::string_view name;
  std::vector<Operand> Call::* operands = nullptr;
};
constexpr auto kAgreements = std::to_array<Agreement>({{"all_reduce", &Call::inputs},
                                                       {"broadcast", &Call::inputs},
                                                       {"reduce", &Call::inputs},
                                                       {"gather", &Call::inputs},
                                                       {"reduce_scatter", &Call::inputs},
                                                       {"all_gather", &Call::outputs},
                                                       {"scatter"},
                                                       {"all_to_all"},
                                                       {"barrier"},
                                                       {"monitored_barrier"}});

const Agreement* agreement_for(const Call& call) {
  const auto* found = std::ranges::find(kAgreements, call.name, &Agreement::name);
  return found == kAgreements.end() ? nullptr : found;
}

std::span<const Operand> compared_operands(const Call& call) {
  if (call.kind != Operation::Kind::kCollective) return call.data();
  const Agreement* agreement = agreement_for(call);
  if (!agreement || !agreement->operands) return {};
  return call.*agreement->operands;
}

// One respect in which calls can differ. An empty value is unknown, and differs from none.
struct Aspect {
  std::string_view name;
  std::string (*value)(const Call&);
};
constexpr auto kAspects = std::to_array<Aspect>(
    {{"collective", [](const Call& call) { return agreement_for(call) ? call.name : ""; }},
     {"dtype",
      [](const Call& call) {
        const auto operands = compared_operands(call);
        return operands.empty() ? "" : operands[0].dtype;
      }},
     {"size",
      [](const Call& call) {
        const auto operands = compared_operands(call);
        return operands.empty() ? "" : std::to_string(element_count(operands));
      }},
     {"root", [](const Call& call) {
        const bool has_root = call.kind == Operation::Kind::kCollective && call.peer;
        return has_root ? std::to_string(*call.peer) : "";
      }}});

// One entry of the history that some ranks share.
struct Issue {
  const Collective* collective = nullptr;
  const History* history = nullptr;
  const std::vector<const Rank*>* ranks = nullptr;
};

std::optional<Mismatch> compare(const Group* group, const std::vector<Issue>& issues) {
  const auto is_like_first = [&](const Issue& each) {
    return each.collective->call == issues[0].collective->call;
  };
  if (std::ranges::all_of(issues, is_like_first)) return std::nullopt;
  for (const Aspect& aspect : kAspects) {
    std::map<std::string, std::vector<const Issue*>> by_value;
    for (const Issue& each : issues)
      by_value[aspect.value(*each.collective->call)].push_back(&each);
    by_value.erase("");
    if (by_value.size() < 2) continue;
    Mismatch mismatch{group, issues[0].collective->sequence, aspect.name};
    for (const auto& [value, alike] : by_value) {
      const Issue* usual =
          std::ranges::max(alike, {}, [](const Issue* each) { return each->ranks->size(); });
      Mismatch::Side side{usual->collective->call, usual->history};
      for (const Issue* each : alike) {
        std::ranges::copy(*each->ranks, std::back_inserter(side.ranks));
        mismatch.is_pending = mismatch.is_pending || each->collective->is_pending();
      }
      std::ranges::sort(side.ranks, {}, &Rank::number);
      mismatch.sides.push_back(std::move(side));
    }
    std::ranges::sort(mismatch.sides, {}, [](const Mismatch::Side& side) {
      return std::pair(side.ranks.size(), side.ranks[0]->number);
    });
    return mismatch;
  }
  return std::nullopt;
}

using RanksByHistory = std::map<const History*, std::vector<const Rank*>>;

std::optional<Mismatch> first_mismatch(const Group* group, const RanksByHistory& histories) {
  std::map<uint64_t, std::vector<Issue>> by_sequence;
  for (const auto& [history, ranks] : histories) {
    for (const Collective& each : *history) {
      // Several entries under one number are the parts of a batch, which may differ.
      if (std::ranges::equal_range(*history, each.sequence, {}, &Collective::sequence).size() == 1)
        by_sequence[each.sequence].push_back({&each, history, &ranks});
    }
  }
  std::optional<Mismatch> finished;
  for (auto& [sequence, issues] : by_sequence) {
    std::ranges::sort(issues, {}, [](const Issue& each) { return each.ranks->front()->number; });
    std::optional<Mismatch> found = compare(group, issues);
    if (found && found->is_pending) return found;
    if (!finished) finished = std::move(found);
  }
  return finished;
}

// A receive's buffer may be larger than the message. Several transfers between two ranks cannot be
// paired with certainty, so this looks only at ranks that have one.
std::optional<Mismatch> oversized_send(const Job& job, const Rank& sender) {
  if (sender.transfers.size() != 1) return std::nullopt;
  const Transfer& send = sender.transfers[0];
  const Rank* peer = job.find(send.call->peer.value_or(-1));
  if (send.call->kind != Operation::Kind::kSend || !peer || peer->transfers.size() != 1)
    return std::nullopt;
  const Transfer* receive = counterpart(sender, send, *peer);
  // In a job that moves on, the two may belong to different messages.
  if (!receive || (!peer->end && !sender.end)) return std::nullopt;
  const auto sent = compared_operands(*send.call);
  const auto room = compared_operands(*receive->call);
  if (sent.empty() || room.empty()) return std::nullopt;
  const bool same_type = sent[0].dtype == room[0].dtype;
  if (same_type && element_count(sent) <= element_count(room)) return std::nullopt;
  return Mismatch{send.group,
                  std::nullopt,
                  same_type ? "size" : "dtype",
                  {{send.call, nullptr, {&sender}}, {receive->call, nullptr, {peer}}},
                  true};
}

// "all_reduce of float32[4] at train.py:12".
std::string issue_text(const Call& call) {
  std::vector<std::string> operands;
  for (const Operand& each : call.data())
    operands.push_back(fmt::format("{}[{}]", each.dtype, fmt::join(each.sizes, ", ")));
  std::string text = call_text(call);
  if (!operands.empty() && call.name != "barrier")
    text += " of " + list_some(std::move(operands), kMostOperandsShown);
  if (call.kind == Operation::Kind::kCollective && call.peer)
    text += fmt::format(" with root {}", *call.peer);
  return text + at_line(*call.place);
}

const Call* call_numbered(const History* history, uint64_t sequence) {
  if (!history) return nullptr;
  const auto found = std::ranges::find(*history, sequence, &Collective::sequence);
  return found == history->end() ? nullptr : found->call;
}

// After a rank has skipped a collective, its next ones can still pair up with the wrong ones of the
// others, for as long as their sizes fit.
void add_divergence(const Mismatch& mismatch, Finding& finding) {
  const Mismatch::Side& few = mismatch.sides.front();
  const Mismatch::Side& most = mismatch.sides.back();
  std::string sentence;
  for (uint64_t sequence = mismatch.sequence.value_or(0); sequence-- > 1;) {
    const Call* odd = call_numbered(few.history, sequence);
    const Call* usual = call_numbered(most.history, sequence);
    if (!odd || !usual || odd->place == usual->place || odd->place->file.empty() ||
        usual->place->file.empty())
      break;
    sentence = fmt::format("Their lines differ since #{}, which {} issued{} and {}{}.", sequence,
                           named(numbers_of(few.ranks)), at_line(*odd->place),
                           named(numbers_of(most.ranks)), at_line(*usual->place));
    finding.facts["differs_since"] = static_cast<int64_t>(sequence);
  }
  if (!sentence.empty()) finding.evidence.push_back(sentence);
}

std::string remedy_for(const Mismatch& mismatch) {
  if (!mismatch.sequence) return "Give the receive a tensor of the size and type that is sent.";
  if (mismatch.differs == "collective") {
    return "All members must issue the same collectives in the same order. Look for a branch or a "
           "loop that depends on the rank or on its data.";
  }
  return fmt::format(
      "All members must pass the same {}. If they should, one of them has skipped "
      "or added a collective.",
      mismatch.differs);
}

}  // namespace

std::vector<Mismatch> find_mismatches(const Job& job) {
  std::map<const Group*, RanksByHistory> groups;
  std::vector<Mismatch> found;
  for (const Rank* rank : job.ranks) {
    for (const Membership& each : rank->memberships)
      groups[each.group][each.history].push_back(rank);
    if (auto mismatch = oversized_send(job, *rank)) found.push_back(std::move(*mismatch));
  }
  for (const auto& [group, histories] : groups) {
    if (auto mismatch = first_mismatch(group, histories)) found.push_back(std::move(*mismatch));
  }
  std::ranges::stable_sort(found, [](const Mismatch& a, const Mismatch& b) {
    return a.is_pending != b.is_pending ? a.is_pending : *a.group < *b.group;
  });
  return found;
}

RankFinding describe_mismatch(const Mismatch& mismatch, const Job& job, const RankWaits& waits) {
  const std::vector<Mismatch::Side>& sides = mismatch.sides;
  const bool has_majority = sides.back().ranks.size() > sides[sides.size() - 2].ranks.size();
  RankFinding found{{.kind = "collective_mismatch", .remedy = remedy_for(mismatch)}};
  Finding& finding = found.finding;
  std::vector<const Rank*> suspects;
  std::vector<int> involved;
  for (const Mismatch::Side& side : sides) {
    const std::vector<int> numbers = numbers_of(side.ranks);
    const bool is_largest = &side == &sides.back();
    std::ranges::copy(numbers, std::back_inserter(involved));
    if (!is_largest || !has_majority) std::ranges::copy(side.ranks, std::back_inserter(suspects));
    if (!is_largest && finding.evidence.size() + 1 >= kMostSidesShown) continue;
    finding.evidence.push_back(
        fmt::format("{} issued {}.", capitalized(named(numbers)), issue_text(*side.call)));
  }
  const std::string where =
      mismatch.sequence
          ? fmt::format("collective #{} of {}", *mismatch.sequence, group_text(*mismatch.group))
          : "a message in " + group_text(*mismatch.group);
  const std::string_view what = mismatch.differs == "collective" ? "kind" : mismatch.differs;
  finding.cause = fmt::format(
      "A mismatch: {} on the {} of {}.",
      has_majority ? named(numbers_of(suspects), "differs", "differ") + " from the other ranks"
                   : named(involved) + " disagree",
      what, where);
  add_divergence(mismatch, finding);
  std::vector<int> dead;
  for (const int number : involved) {
    if (job.find(number)->end) dead.push_back(number);
  }
  if (!dead.empty()) {
    finding.evidence.push_back(capitalized(named(dead, "has", "have")) +
                               " died, which a mismatch can cause on any member.");
  } else if (!mismatch.is_pending) {
    finding.evidence.emplace_back("It has ended on all of them, with an error or with wrong data.");
  }
  finding.facts["differs"] = std::string(mismatch.differs);
  finding.facts["group"] = mismatch.group->name;
  finding.facts["collective"] = sides.back().call->name;
  if (mismatch.sequence) finding.facts["sequence"] = static_cast<int64_t>(*mismatch.sequence);
  add_place_facts(finding, *sides.front().call->place);
  add_place_facts(finding, *sides.back().call->place, "waiting_");
  found.is_hang = mismatch.is_pending && dead.empty();
  if (mismatch.is_pending) {
    std::vector<int> held = waits.waiting_for(involved);
    std::ranges::copy(involved, std::back_inserter(held));
    std::ranges::sort(held);
    std::ranges::set_difference(held, numbers_of(suspects), std::back_inserter(found.waiting));
  }
  mention_other_waiters(found, involved);
  blame(found, job, suspects);
  return found;
}

}  // namespace pyext::diagnose::ranks

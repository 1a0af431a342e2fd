#pragma once

#include <map>
#include <optional>
#include <vector>

#include "inspect/diagnose/ranks/jobs.h"

// Who waits for whom. A rank waits in a *meeting*, and the meeting waits for the ranks that have
// not come to it. With meetings as nodes, the graph grows only with the number of ranks.
//
// The ranks are read one after another, and a healthy job moves on in between. So a meeting may
// miss a rank that has long since come. Each kind of finding says why that cannot mislead it.
namespace pyext::diagnose::ranks {

struct Waiter {
  const Rank* rank = nullptr;
  const Call* call = nullptr;  // null in a rendezvous
  std::optional<double> since;
  bool is_blocked = false;  // false if the program can run on meanwhile
  bool has_given_up = false;
  bool holds_up = true;  // false for an asynchronous operation that nothing waits for yet

  std::optional<double> seconds() const;
  const SourcePlace& place() const;
};

struct Meeting {
  enum class Kind : uint8_t { kCollective, kTransfer, kRendezvous };

  Kind kind = Kind::kCollective;
  const Group* group = nullptr;
  uint64_t sequence = 0;        // of a collective
  std::vector<Waiter> waiters;  // never empty
  // Those that have not come, or have been stopped or have died in it. Ranks that are also missing
  // from the group's `earlier` meeting are listed only there.
  std::vector<const Rank*> missing;
  std::optional<size_t> earlier;
  bool lacks_reports = false;  // it needs a rank of which nothing is known
  // How many collectives its waiters have issued in all groups, at the least. The ranks run one
  // program, so this puts the meetings of different groups in that program's order.
  uint64_t progress = UINT64_MAX;

  const Waiter& first_waiter() const;  // the one that has waited longest
  std::optional<double> longest_wait() const { return first_waiter().seconds(); }
  std::vector<int> waiting_ranks() const;
};

// For each group in which the ranks disagree, the number of that collective. Nothing from there on
// can finish, whoever comes, so those meetings miss nobody.
using StuckGroups = std::map<const Group*, uint64_t>;

class RankWaits {
 public:
  RankWaits(const Job& job, const StuckGroups& stuck);

  const std::vector<Meeting>& meetings() const { return meetings_; }
  // Whether it is held up by others itself, and so is no first cause.
  bool only_waits(const Rank& rank) const { return held_up_.contains(&rank); }
  // Whether it is stopped while other ranks are not.
  bool is_stopped(const Rank& rank) const;

  struct Cycle {
    std::vector<int> ranks;
    std::vector<const Meeting*> meetings;
  };
  std::vector<Cycle> cycles() const;

  // All other ranks that wait for one of these, directly or not.
  std::vector<int> waiting_for(const std::vector<int>& ranks) const;

 private:
  struct Candidate;

  std::vector<Candidate> candidates_of(const Rank& rank) const;
  bool has_failed(const Rank& rank, const Membership& membership) const;
  void add_collectives(const Group* group, const std::vector<Candidate>& waits,
                       const StuckGroups& stuck);
  void add_transfer(const Candidate& wait);
  void add_rendezvous(const Group* group, const std::vector<Candidate>& waits);
  void link();

  const Job& job_;
  bool all_are_stopped_ = false;
  std::map<const Group*, const Rank*> last_members_;  // the one that has issued the fewest
  std::vector<Meeting> meetings_;
  std::set<const Rank*> held_up_;
  // The edges, backwards. A rank's node is its number, and the meetings are -1, -2 and so on.
  std::map<int, std::vector<int>> awaited_by_;
};

// Whether a collective of this name can finish on no rank before every member has issued it.
bool needs_every_member(std::string_view name);

// The peer's side of a send or a receive; null if the peer has none pending.
const Transfer* counterpart(const Rank& rank, const Transfer& transfer, const Rank& peer);

}  // namespace pyext::diagnose::ranks

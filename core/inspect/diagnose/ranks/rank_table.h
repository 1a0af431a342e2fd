#pragma once

#include <deque>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "inspect/stack/collectives.h"
#include "inspect/stack/stack.h"

// What the verdict keeps of each process. The ranks of a job mostly do the same, so all that can
// repeat is stored once, and two such things are equal if their pointers are.
namespace pyext::diagnose::ranks {

// An operation, without its number, its state and its time.
struct Call {
  Operation::Kind kind = Operation::Kind::kCollective;
  std::string name;
  std::optional<int> peer;
  std::optional<int> tag;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  const SourcePlace* place = nullptr;

  // What it sends, or else what it receives.
  std::span<const Operand> data() const { return inputs.empty() ? outputs : inputs; }
  std::strong_ordering operator<=>(const Call&) const = default;
};

uint64_t element_count(std::span<const Operand> operands);

struct Collective {
  uint64_t sequence = 0;
  const Call* call = nullptr;
  Operation::State state = Operation::State::kPending;

  bool is_pending() const { return state == Operation::State::kPending; }
  std::strong_ordering operator<=>(const Collective&) const = default;
};
using History = std::vector<Collective>;  // by rising numbers

struct Group {
  std::string name;
  std::string backend;
  RankList members;
  std::string description;
  bool is_default = false;
  bool queues_on_device = false;
  bool is_being_made = false;  // and then `description` is the function that makes it

  // Each member may give the group a description of its own.
  bool operator<(const Group& other) const {
    return std::tie(name, backend, members, is_being_made) <
           std::tie(other.name, other.backend, other.members, other.is_being_made);
  }
};

struct Membership {
  const Group* group = nullptr;
  const History* history = nullptr;
  std::optional<uint64_t> last_issued;
  std::optional<double> issued;  // of current()
  bool is_awaited = false;       // current(), or a collective after it

  // The oldest pending collective, or else the last one. Null if the history is empty.
  const Collective* current() const;
};

// A send or a receive that is pending.
struct Transfer {
  const Group* group = nullptr;
  const Call* call = nullptr;
  std::optional<double> issued;
  bool is_awaited = false;
};

// A rank that dies after it has waited so long has probably been ended for that reason.
inline constexpr double kShortestWatchdogSeconds = 30;

// How a process ended.
struct End {
  // From the likeliest cause of other ranks' ends to the least likely.
  enum class Kind : uint8_t { kViolent, kAbort, kOwnError, kTerminated, kSuccess };

  Kind kind = Kind::kViolent;
  std::string text;  // "was killed by SIGKILL"

  std::strong_ordering operator<=>(const End&) const = default;
};

struct ProcessRecord {
  int pid = 0;
  int parent = 0;
  const std::string* host = nullptr;   // empty if it is not known
  const SourcePlace* place = nullptr;  // the user's own line in the main thread
  const End* end = nullptr;            // null while it lives
  Suspension suspension = Suspension::kNone;
  bool is_deadlocked = false;
};

struct Worker : ProcessRecord {
  int rank = 0;
  const std::string* task = nullptr;
};

struct Rank : ProcessRecord {
  int number = 0;
  int world_size = 0;  // 0 if it is not known
  const std::string* job = nullptr;
  std::optional<double> time;
  bool has_other_threads = false;  // that run the user's code, and so might issue something
  std::vector<Membership> memberships;
  std::vector<Transfer> transfers;
  const Group* joins = nullptr;  // in a rendezvous
  int worker_pid = 0;
  const std::string* worker_name = nullptr;  // null unless it waits for a worker

  // The call of the library that it is in; empty if none. Its operation may be unknown.
  const std::string* call = nullptr;
  bool lacks_history = false;
  bool has_left = false;  // its groups, of which it still knows a little

  bool has_state() const { return !has_left && (!memberships.empty() || joins); }
  const Membership* membership(const Group* group) const;
};

class RankTable {
 public:
  void add(const ProcessStacks& process);
  // A rank that has left its groups knows only their names. This finds them among the others'.
  void identify_former_groups();

  const std::deque<Rank>& ranks() const { return ranks_; }
  const std::deque<Worker>& workers() const { return workers_; }
  // Empty if every rank has a history.
  const std::string& how_to_record() const { return how_to_record_; }

 private:
  ProcessRecord record_of(const ProcessStacks& process);
  void add_group(Rank& rank, const ProcessGroup& group);

  std::deque<Rank> ranks_;
  std::deque<Worker> workers_;
  std::string how_to_record_;

  std::set<std::string> texts_;
  std::set<SourcePlace> places_;
  std::set<Call> calls_;
  std::set<History> histories_;
  std::set<Group> groups_;
  std::set<End> ends_;
};

}  // namespace pyext::diagnose::ranks

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/stack/rank_list.h"

// What one rank of a distributed job has asked of the others, as plain data. A pack reads it from
// the target, and inspect/diagnose/ranks compares it across the ranks.
//
// Every rank here is one of the whole job, and never a number within a group.
namespace pyext {

// A line of Python code. An empty file is an unknown place.
struct SourcePlace {
  std::string function;
  std::string file;
  int line = 0;

  std::strong_ordering operator<=>(const SourcePlace&) const = default;
  bool operator==(const SourcePlace&) const = default;
};

// The shape and the type of a tensor that an operation reads or writes.
struct Operand {
  std::vector<int64_t> sizes;
  std::string dtype;  // "float32"

  std::strong_ordering operator<=>(const Operand&) const = default;
  bool operator==(const Operand&) const = default;
};

// A collective, a send or a receive.
struct Operation {
  enum class Kind : uint8_t { kCollective, kSend, kReceive };
  // An operation that has failed is kFinished too, unless the library tells the two apart.
  enum class State : uint8_t { kPending, kFinished, kFailed };

  Kind kind = Kind::kCollective;
  // What the backend runs, so that it is equal on ranks that agree, however each was read:
  // "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "barrier", "broadcast", "reduce",
  // "gather", "scatter", "send", "recv", or another name that the backend gives. Empty if unknown.
  std::string name;
  // Of a collective. Those with equal numbers in one group meet each other.
  std::optional<uint64_t> sequence;
  State state = State::kPending;
  // A thread of the program waits for it, and so issues nothing else.
  bool is_awaited = false;
  // The other end of a send or a receive, or the root of a collective. Nothing if it is not known,
  // or if a receive takes any sender.
  std::optional<int> peer;
  std::optional<int> tag;  // of a send or a receive
  // Both are empty if they are not known.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::optional<double> issued;  // in seconds since 1970, on the clock of the rank's host
  SourcePlace place;             // the user's own line that issued it
};

// A process group of which the rank is a member.
struct ProcessGroup {
  std::string name;         // the same on all members
  std::string description;  // "mesh_tp"; empty if it has none
  std::string backend;
  RankList members;  // empty if the rank has left the group
  bool is_default = false;
  // The backend only queues work on a device, so the program runs on while it is pending.
  bool queues_on_device = false;
  // The number of the last collective that this rank has issued; 0 before the first.
  std::optional<uint64_t> last_issued;
  // Oldest first. A report has the pending ones, and a few before them.
  std::vector<Operation> operations;
};

// group 2 "mesh_tp" [2-3]
std::string group_label(const std::string& name, const std::string& description,
                        const RankList& members);

// A call that returns only when other ranks have made it too, and that makes a group.
struct Rendezvous {
  std::string function;  // "new_group"
  // Of the group that it makes. A rank whose groups include that one has passed the call.
  std::string group;
  RankList members;  // empty if they are not known
};

// A child process whose result the rank waits for.
struct AwaitedWorker {
  int pid = 0;       // 0 if any of several would do
  std::string name;  // completes "its": "loader worker 0"
};

struct RankState {
  std::vector<ProcessGroup> groups;
  std::optional<Rendezvous> rendezvous;
  std::optional<AwaitedWorker> worker;
  // If the library keeps no history of its operations: a sentence that says how to make it.
  std::string how_to_record;
};

}  // namespace pyext

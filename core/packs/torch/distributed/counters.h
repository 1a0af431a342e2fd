#pragma once

#include <optional>
#include <string>

#include "inspect/values/stop.h"
#include "packs/torch/distributed/layout.h"

// What a backend counts even while the Flight Recorder is off.
namespace pyext::torch::distributed {

// The numbers are those that the recorder would give as Operation::sequence.
struct Counters {
  std::string backend;  // "gloo" or "nccl"
  bool queues_on_device = false;
  std::optional<uint64_t> last_issued;  // 0 before the first collective
  // Only of NCCL, because gloo finishes collectives out of order. Its watchdog thread updates this
  // about ten times a second.
  std::optional<uint64_t> last_finished;
  std::string last_name;  // Operation::name of the last collective; empty if it is not known
  std::optional<uint64_t> group_id;  // as RecordedGroup::id
  bool is_idle = false;              // NCCL's watchdog is known to follow no operation
};

// Nothing if `backend` is of a class that pyext does not know, or cannot be read. From torch 2.15
// the numbers can come from a hook of the backend's `group`.
std::optional<Counters> read_counters(Stop& stop, Remote<c10d::Backend> backend,
                                      Remote<c10d::ProcessGroup> group = {});

// The sentence for RankState::how_to_record, for a backend that has recorded nothing. It is empty
// if that is only because the backend has had nothing to record.
std::string how_to_record(Stop& stop, std::string_view backend);

}  // namespace pyext::torch::distributed

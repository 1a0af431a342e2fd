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
};

// Nothing if `backend` is of a class that pyext does not know, or cannot be read.
std::optional<Counters> read_counters(Stop& stop, Remote<c10d::Backend> backend);

// The sentence for RankState::how_to_record, for a backend that has recorded nothing.
std::string how_to_record(Stop& stop, std::string_view backend);

}  // namespace pyext::torch::distributed

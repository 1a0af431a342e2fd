#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/stack/collectives.h"
#include "inspect/values/stop.h"

// PyTorch's Flight Recorder: rings in which the backends note each operation that they are given.
namespace pyext::torch::distributed {

enum class Extent : uint8_t {
  kReport,  // of each group: the oldest pending operations, a few before them, and the last one
  kAll,
};

struct RecordedGroup : ProcessGroup {
  // Tells it from an earlier group of the same name. Compare it with Counters::group_id.
  uint64_t id = 0;
};

struct Recording {
  // Whether any recorder exists and is on. A backend may still not use it: gloo before torch 2.8.
  bool is_on = false;
  // One for each group and backend that has entries, so a group with two backends can be here
  // twice, and a group that has been destroyed can be here. `is_default` and `is_awaited` are never
  // set, and `members` is empty if the recorder was not told of them. gloo's sends and receives are
  // here only from torch 2.16.
  std::vector<RecordedGroup> groups;
};

// Gives nothing if the layout of this torch does not describe the recorder. It throws no ReadError.
Recording read_recorders(Stop& stop, Extent extent);

// Whether the backend of this name only queues its work on a device.
bool runs_on_device(std::string_view backend);

// Operation::name for any of torch's spellings: a title such as "nccl:_all_gather_base", a member
// of OpType such as "ALLGATHER", or a function such as "all_gather_into_tensor".
std::string canonical_name(std::string_view spelling);

}  // namespace pyext::torch::distributed

#pragma once

#include <vector>

#include "inspect/values/stop.h"
#include "packs/torch/layout.h"

namespace pyext::torch::distributed {

struct RecorderInstance {
  Remote<c10d::Recorder> address;
  bool has_events = false;  // it is that of ProcessGroupNCCL
};

struct RecorderInstances {
  bool has_symbols = false;          // without which there may be more
  std::vector<RecorderInstance> on;  // those that exist and record
};

// torch keeps its recorders in static variables, and never destroys them.
RecorderInstances find_recorders(Process& process, const Layout& layout);

// Null unless pyext has a layout of this torch that describes torch.distributed.
const torch::Layout* layout_with_distributed(Stop& stop);
// Throws an Error if it has none.
const Layout& distributed_part(const torch::Layout& layout);

}  // namespace pyext::torch::distributed

#include "packs/torch/distributed/rank_state.h"

namespace pyext::torch::distributed {

void read_role(Stop& /*stop*/, const ProcessStacks& /*stacks*/, Extent /*extent*/,
               JobRole& /*role*/) {}

}  // namespace pyext::torch::distributed

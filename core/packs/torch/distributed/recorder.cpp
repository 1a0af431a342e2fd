#include "packs/torch/distributed/recorder.h"

namespace pyext::torch::distributed {

Recording read_recorders(Stop& /*stop*/, Extent /*extent*/) {
  return {};
}

}  // namespace pyext::torch::distributed

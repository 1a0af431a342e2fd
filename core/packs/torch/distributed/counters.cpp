#include "packs/torch/distributed/counters.h"

namespace pyext::torch::distributed {

std::optional<Counters> read_counters(Stop& /*stop*/, Remote<c10d::Backend> /*backend*/) {
  return std::nullopt;
}

std::string how_to_record(Stop& /*stop*/, std::string_view /*backend*/) {
  return "";
}

}  // namespace pyext::torch::distributed

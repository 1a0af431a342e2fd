#include <algorithm>
#include <array>
#include <cctype>

#include "packs/torch/distributed/recorder.h"
#include "support/text.h"

namespace pyext::torch::distributed {

bool runs_on_device(std::string_view backend) {
  return contains(backend, "nccl") || contains(backend, "xccl");
}

std::string canonical_name(std::string_view spelling) {
  spelling.remove_prefix(spelling.find(':') + 1);  // npos + 1 is 0
  spelling = spelling.substr(0, spelling.find(' '));
  std::string letters;
  for (const unsigned char c : spelling) {
    if (c != '_') letters += static_cast<char>(std::tolower(c));
  }
  // By how a spelling starts, so the first that fits wins.
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 16> kNames{{
      {"allreducebarrier", "barrier"},
      {"allreduce", "all_reduce"},
      {"sparseallreduce", "all_reduce"},
      {"allgather", "all_gather"},
      {"reducescatter", "reduce_scatter"},
      {"alltoall", "all_to_all"},
      {"barrier", "barrier"},
      {"broadcast", "broadcast"},
      {"reduce", "reduce"},
      {"gather", "gather"},
      {"scatter", "scatter"},
      {"send", "send"},
      {"isend", "send"},
      {"recv", "recv"},
      {"irecv", "recv"},
      {"unknown", ""},
  }};
  for (const auto& [start, name] : kNames) {
    if (letters.starts_with(start)) return std::string(name);
  }
  return letters == "coalesced" ? letters : std::string(spelling);
}

}  // namespace pyext::torch::distributed

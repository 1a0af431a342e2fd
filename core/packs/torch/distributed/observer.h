#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inspect/values/stop.h"
#include "packs/torch/distributed/groups.h"
#include "packs/torch/distributed/recorder.h"
#include "packs/torch/distributed/threads.h"
#include "packs/torch/distributed/waits.h"

namespace pyext::torch::distributed {

// One moment of a rank, or of the copy that a forked child has of it.
struct Observation {
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string job;
  RankState state;
  AwaitedOperation awaited;
  std::vector<std::string> notes;
};

// A rank's stacks, counters and queues agree only if they are of the same moment. A diagnosis runs
// after a live process has been let go, so for a rank this runs within the pause, as an inspector.
class Observer {
 public:
  Observer(Values& values, Tensors& tensors);

  bool has_groups();
  // The capture rehearses that before the pause, which finds the symbols and the members.
  void inspect(const Capture& capture);
  // Nothing if inspect() has not run.
  const std::optional<Observation>& inspected() const { return inspected_; }

  Observation observe(std::span<const RankThread> threads, Extent extent);

 private:
  void add_rendezvous(std::span<const RankThread> threads, Observation& seen);
  int pid();

  Stop stop_;  // for the recorder, which is read while the caller's own is still being made
  Objects objects_;
  Tensors& tensors_;
  WorldReader world_;
  int pid_ = 0;
  std::optional<Observation> inspected_;
  // Of each group. The capture's rehearsal gives those from before the stacks.
  std::optional<std::vector<IssueCounts>> last_counts_;
  std::optional<std::vector<IssueCounts>> counts_before_stacks_;
};

}  // namespace pyext::torch::distributed

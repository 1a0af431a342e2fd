#pragma once

#include <optional>
#include <span>
#include <vector>

#include "inspect/values/stop.h"
#include "packs/torch/distributed/counters.h"
#include "packs/torch/distributed/gloo_transport.h"
#include "packs/torch/distributed/gloo_works.h"
#include "packs/torch/distributed/recorder.h"

namespace pyext::torch::distributed {

// How much a group had issued at one moment.
struct IssueCounts {
  std::optional<uint64_t> collectives;
  std::optional<uint64_t> with_transfers;

  bool operator==(const IssueCounts&) const = default;
};

// Joins what the Flight Recorder, the counters and the backend itself say about one group. A
// reference to an operation is valid until the next call. The methods throw ReadError.
class GroupOperations {
 public:
  GroupOperations(Stop& stop, Tensors& tensors, Group group, const Recording& recording);

  const Group& group() const { return group_; }
  bool is_recorded() const { return is_recorded_; }
  // A hook numbers the calls of the group, and gloo's own numbers can differ from those.
  bool is_hooked() const { return is_hooked_; }
  IssueCounts counts() const { return {counted_, counted_with_transfers_}; }
  std::span<const GlooWork> works() const { return works_; }
  std::span<const GlooWork> checks() const { return checks_; }

  // Reads gloo's pending collectives, and adds those that the recorder lacks.
  void add_works(std::span<const RankThread> threads);
  // Likewise its sends and receives, which take the place of the recorder's pending ones.
  void add_transfers(Extent extent);

  Operation& of_work(const GlooWork& work);
  // `transfer` is one that a thread waits for. It is merged with what the transport has of it.
  Operation& of_buffer(Address buffer, Operation transfer);
  // The collective that the ranks are comparing, or the monitored_barrier that they are in.
  Operation& being_checked(std::string name);
  Operation& monitored_barrier();
  // The last one that was issued, if it is pending, or has not reached the recorder yet.
  Operation* newest_collective(const std::string& name);

  // Whether a process that was not paused has issued or finished anything since this was made.
  bool has_moved_on();
  // Without operations if `is_torn`.
  ProcessGroup finish(bool is_torn) &&;

 private:
  Operation* find_collective(std::optional<uint64_t> sequence);
  Operation& add_collective(Operation operation);
  std::optional<uint64_t> number_of_hook(const Operation& work);
  void add_counted(const Counters& counters);
  std::optional<uint64_t> count_with_transfers();

  Stop& stop_;
  Tensors& tensors_;
  const Layout* layout_;
  Group group_;
  bool is_recorded_ = false;
  bool is_idle_ = false;
  bool is_hooked_ = false;
  std::optional<uint64_t> counted_;
  std::optional<uint64_t> counted_with_transfers_;
  std::vector<GlooWork> works_;
  std::vector<GlooWork> checks_;
  // Pending sends and receives come last in the report.
  std::vector<std::pair<Address, Operation>> transfers_;
};

}  // namespace pyext::torch::distributed

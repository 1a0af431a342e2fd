#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inspect/stack/collectives.h"
#include "packs/torch/distributed/layout.h"
#include "packs/torch/distributed/objects.h"
#include "packs/torch/tensors.h"

// The process groups that torch.distributed has registered in `distributed_c10d._world`.
namespace pyext::torch::distributed {

// One backend of one process group. Without a layout, the addresses are null.
struct Group {
  ProcessGroup report;                                   // without its operations and their numbers
  cpython::Object object;                                // the ProcessGroup in Python
  std::shared_ptr<const std::vector<int>> global_ranks;  // by the rank within the group
  Remote<c10d::ProcessGroup> native;
  Remote<c10d::Backend> backend;
  bool is_gloo = false;  // `backend` is a ProcessGroupGloo
  // With TORCH_DISTRIBUTED_DEBUG=DETAIL, the ProcessGroupGloo in which the ranks compare each
  // collective before they issue it.
  Remote<c10d::Backend> checker;

  std::optional<int> global_rank(std::optional<int> own) const;
};

struct World {
  std::optional<int> rank;
  std::optional<int> size;
  std::string job;
  std::vector<Group> groups;  // in the order in which they were made
};

// Null if the layout of this torch is not known, or does not cover torch.distributed.
const Layout* distributed_layout(Tensors& tensors);

// "29500" for "tcp://host:29500", or the path of a file. Empty for any other method.
std::string job_of_method(std::string_view init_method);
// The same for a c10d::Store.
std::string job_of_store(Tensors& tensors, Address store);

// It remembers the members of each group, so that a second read is quick however large the job is.
class WorldReader {
 public:
  WorldReader(Objects objects, Tensors& tensors) : objects_(objects), tensors_(tensors) {}

  // Whether init_process_group has made the default group.
  bool has_groups() const { return static_cast<bool>(default_group(find_module())); }
  // Empty if it has not. Throws ReadError.
  World read();

 private:
  struct Members {
    std::shared_ptr<const std::vector<int>> global_ranks;
    RankList list;
  };

  cpython::Object find_module() const;
  cpython::Object default_group(cpython::Object module) const;
  const Members& members(const Group& group, cpython::Object ranks, std::optional<int> world_size);
  Remote<c10d::ProcessGroup> native_group(cpython::Object object);
  void find_backend(const Layout& layout, std::string_view device, Group& group);
  void add_backends(Group group, std::string_view config, std::vector<Group>& groups);
  std::optional<int> rank_in_excepthook() const;

  Objects objects_;
  Tensors& tensors_;
  std::map<std::pair<Address, std::string>, Members> members_;
};

}  // namespace pyext::torch::distributed

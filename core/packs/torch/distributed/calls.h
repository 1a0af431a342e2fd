#pragma once

#include <optional>
#include <string>

#include "packs/torch/distributed/objects.h"
#include "packs/torch/distributed/threads.h"
#include "packs/torch/tensors.h"

// What a thread's Python frames in torch say. All of these throw ReadError.
namespace pyext::torch::distributed {

// The function of torch.distributed that the user has called.
struct Call {
  std::string function;  // "all_gather_object"
  bool takes_group = false;
  cpython::Object group;  // null for the default one
  bool is_async = false;
  // Of a send or a receive.
  std::optional<int> peer;
  std::optional<int> peer_in_group;
  std::optional<int> tag;
};
std::optional<Call> read_call(const Objects& objects, const RankThread& thread);

// A call that makes a group.
struct Making {
  Rendezvous rendezvous;
  bool waits_for_members = false;  // by its backend. NCCL connects only at the first collective.
  // Only init_process_group has these.
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string job;
};
std::optional<Making> read_making(const Objects& objects, Tensors& tensors,
                                  const RankThread& thread);

// The number that torch.multiprocessing.spawn has given to this process.
std::optional<int> read_spawn_index(const Objects& objects, const RankThread& thread);

bool runs_loader_worker(const RankThread& thread);

// Nothing unless the thread waits for a batch. The pid is the one that the target knows.
std::optional<AwaitedWorker> read_awaited_worker(const Objects& objects, const RankThread& thread);

}  // namespace pyext::torch::distributed

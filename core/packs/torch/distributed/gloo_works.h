#pragma once

#include <vector>

#include "packs/torch/distributed/groups.h"

// The collectives that a ProcessGroupGloo holds. All of these throw ReadError.
namespace pyext::torch::distributed {

struct GlooWork {
  Remote<c10d::Work> address;
  Address pthread;  // of the thread that runs it; null while it is in the queue
  // Its sequence is gloo's own count of collectives. It has no place and no time.
  Operation operation;
};

// Those that are running or queued, oldest first, and of very many only the first.
// `backend` is the group's own, or its checker.
std::vector<GlooWork> read_works(Tensors& tensors, const Layout& layout, const Group& group,
                                 Remote<c10d::Backend> backend);

// Whether the backend's threads still run just those of `works` that they did.
bool runs_the_same(Memory& memory, const Layout& layout, Remote<c10d::Backend> backend,
                   const std::vector<GlooWork>& works);

// Operation::name for a work of this class; empty if it is not known. This needs no layout.
std::string name_of_work(const DynamicType& type);

// Whether the end of `work` completes `future`, directly or through a chain of then().
bool completes(Tensors& tensors, const Layout& layout, Remote<c10d::Work> work, Address future);
// Whether anything is to run when it ends.
bool has_callbacks(Tensors& tensors, const Layout& layout, Remote<c10d::Work> work);

// Empty if the tensor has no fixed shape.
std::vector<Operand> operand_of(Tensors& tensors, Address tensor);

}  // namespace pyext::torch::distributed

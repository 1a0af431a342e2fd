#pragma once

#include <optional>
#include <vector>

#include "packs/torch/distributed/groups.h"
#include "packs/torch/distributed/threads.h"

// The sends and receives that gloo's TCP transport has not been able to pair yet. torch's own works
// keep neither their peer nor their tag.
//
// torch installs no header of gloo, so nothing here has a generated offset. Each member is found by
// its form instead: a pointer to an object of the right class, or a hash table. If that fails, the
// result is empty. A damaged container throws ReadError.
namespace pyext::torch::distributed {

struct Transfer {
  Address buffer;  // a gloo::transport::UnboundBuffer
  bool sends = false;
  std::optional<int> peer;  // within the group; nothing if any sender will do
  int tag = 0;
};

class Transport {
 public:
  Transport(Tensors& tensors, const Layout& layout, Remote<c10d::Backend> backend);

  bool owns(Address buffer) const;
  // Of a wait that is given none, in milliseconds; 0 if it is not known.
  int64_t timeout() const { return contexts_.empty() ? 0 : contexts_.front().timeout; }
  // Without those that collectives make. This reads something of each peer.
  std::vector<Transfer> transfers() const;

 private:
  struct Context {
    Address address;
    libstdcxx::StdVector pairs;
    int64_t timeout = 0;
  };

  std::optional<Context> read_context(Address outer, int size) const;

  Memory& memory_;
  Rtti& rtti_;
  std::vector<Context> contexts_;
};

// The SendWork or RecvWork for whose buffer a thread waits.
struct TransferWork {
  bool sends = false;
  Address tensor;
};
std::optional<TransferWork> find_transfer_work(Tensors& tensors, const Layout& layout,
                                               const RankThread& thread, Address buffer);

}  // namespace pyext::torch::distributed

#pragma once

#include <vector>

#include "packs/torch/distributed/layout.h"

namespace pyext::torch::distributed {

// What it takes to choose among the entries of a ring without following their pointers.
struct RingSlot {
  Remote<c10d::Entry> address;
  uint64_t id = 0;
  uint64_t group_id = 0;
  uint64_t sequence = 0;
  bool is_p2p = false;
  bool is_retired = false;
  bool is_completed = false;  // its device event was seen to have happened
  bool has_event = false;
};

// One look at one recorder, whose process may be running. torch writes an entry once, and later
// only marks it. So all that is read of an entry between the constructor and first_intact_id() is
// right, unless the ring has come round to that entry meanwhile:
//
//     Ring ring(memory, layout, recorder);
//     ... read the entries of ring.slots() ...
//     const uint64_t first = ring.first_intact_id();  // and drop those before it
//
// All methods throw ReadError if the recorder is damaged.
class Ring {
 public:
  // It clears the cache of `memory`.
  Ring(Memory& memory, const Layout& layout, Remote<c10d::Recorder> recorder);

  // The entries that were complete at the start, oldest first.
  std::vector<RingSlot> slots() const;
  // UINT64_MAX if the whole ring has moved in memory or has been reset.
  uint64_t first_intact_id() const;

 private:
  struct Header {
    libstdcxx::StdVector entries;
    uint64_t capacity = 0;
    uint64_t next_id = 0;
    uint64_t epoch = 0;
    bool is_locked = false;
  };

  Header read_header() const;

  Memory& memory_;
  const Layout& layout_;
  Remote<c10d::Recorder> recorder_;
  Header start_;
};

}  // namespace pyext::torch::distributed

#pragma once

#include "inspect/heap/holders.h"

namespace pyext::heap {

// The heaviest of the edges that lead into a subtree from elsewhere.
class Crossings {
 public:
  void add(Node source, Node target, uint64_t bytes);
  // Who has them: at most three places, each with a good part of `shared` bytes. `forest` has the
  // sources, and what has `holder` as a part is left out.
  std::vector<Place> owners(const Forest& forest, const Places& places, Node holder,
                            uint64_t shared) const;

 private:
  struct Crossing {
    Node source;
    Node target;
    uint64_t bytes;
  };

  std::vector<Crossing> heaviest_;  // a heap, with the lightest on top
};

// Says how much of each holder other variables lead to as well, and which.
void add_sharing(const Partition& partition, std::vector<Holder>& holders);

}  // namespace pyext::heap

#pragma once

#include <cstdint>
#include <vector>

#include "platform/memory/memory.h"

namespace pyext::libstdcxx {

// A std::map or std::set. tests/unit/runtime_test.cpp checks it against the real thing.
struct Tree {
  struct Node {
    uint64_t colour = 0;
    Address parent;
    Address left;
    Address right;
  };

  uint64_t comparator = 0;
  Node header;  // whose parent is the root
  uint64_t size = 0;

  // The addresses of its items in no order, as far as they can be followed, and at most `limit`.
  std::vector<Address> items(Memory& memory, size_t limit) const;
};

}  // namespace pyext::libstdcxx

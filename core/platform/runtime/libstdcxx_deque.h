#pragma once

#include <cstdint>
#include <vector>

#include "platform/memory/memory.h"

// tests/unit/runtime_test.cpp checks these against the real things.
namespace pyext::libstdcxx {

// A std::deque.
struct Deque {
  struct Iterator {
    Address item;
    Address block;
    Address end_of_block;
    Address slot;  // in the array of pointers to the blocks
  };

  Address blocks;
  uint64_t block_count = 0;
  Iterator begin;
  Iterator end;

  // The addresses of its first items, at most `limit`. Throws ReadError if it is damaged.
  std::vector<Address> items(Memory& memory, uint64_t item_size, size_t limit) const;
};

// Of a whole std::unordered_map or std::unordered_set, of which HashTable is the start.
inline constexpr uint64_t kHashTableSize = 56;
// Whether one is there, with the default load factor. For a class whose layout is not known.
bool is_hash_table(Memory& memory, Address address);

}  // namespace pyext::libstdcxx

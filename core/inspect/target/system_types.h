#pragma once

#include <cstdint>
#include <vector>

#include "inspect/target/memory.h"

// Types of glibc and libstdc++, whose layouts are part of their ABIs.
namespace pyext {

// The start of a pthread_mutex_t, and so of a std::mutex.
struct Mutex {
  int lock = 0;
  uint32_t count = 0;
  int owner = 0;  // a thread id in the target's pid namespace; 0 for an instant after locking
  uint32_t users = 0;
  int kind = 0;
};

struct StdVector {
  Address begin;
  Address end;
  Address capacity;

  // Throws ReadError unless it is a whole vector of at most `limit` such items.
  size_t size(uint64_t item_size, size_t limit) const;
};

// A std::shared_ptr or std::weak_ptr.
struct SharedPointer {
  Address object;
  Address control;  // polymorphic; its RTTI names the object's type

  // As std::make_shared lays them out.
  bool is_in_place() const { return control && object == control + 16; }
  bool is_alive(Memory& memory) const;
};

// The start of a std::unordered_map or std::unordered_set.
struct HashTable {
  Address buckets;
  uint64_t bucket_count = 0;
  Address first;
  uint64_t size = 0;

  // The addresses of its items, as far as they can be followed, and at most `limit`.
  std::vector<Address> items(Memory& memory, size_t limit) const;
};

}  // namespace pyext

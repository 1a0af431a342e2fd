#pragma once

#include <cstdint>
#include <vector>

#include "platform/memory/memory.h"
#include "platform/runtime/cxx_runtime.h"

// GCC's C++ library. These layouts are part of its ABI, and tests/unit/runtime_test.cpp checks each
// against the real thing.
namespace pyext::libstdcxx {

inline constexpr CxxRuntime kRuntime{
    .tag = 0x474e5543432b2b00,  // "GNUCC++"
    .dependent_tag = 0x474e5543432b2b01,
    .tag_offset = 80,
    .type_offset = 0,
    .object_offset = 0,
    .header_size = 112,
    .string_type = "std::__cxx11::basic_string<char,",
    .string_text = [](Memory& memory, Address string) { return memory.read<Address>(string); }};

struct StdVector {
  Address begin;
  Address end;
  Address capacity;

  // Throws ReadError unless it is a whole vector of at most `limit` such items.
  size_t size(uint64_t item_size, size_t limit) const;
};

struct ControlBlock {
  Address virtual_table;
  int owners = 0;
  int observers = 0;
};

// A std::shared_ptr or std::weak_ptr.
struct SharedPointer {
  Address object;
  Address control;  // polymorphic; its RTTI names the object's type

  // Whether the object follows its control block, as std::make_shared lays them out.
  bool is_in_place() const { return control && object == control + sizeof(ControlBlock); }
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

}  // namespace pyext::libstdcxx

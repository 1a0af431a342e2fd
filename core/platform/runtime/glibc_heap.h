#pragma once

#include <optional>
#include <string_view>

#include "platform/memory/memory.h"

// The heap of glibc's malloc. Blocks lie side by side, and the word before each holds its size and
// three flags. So code that writes past the end of one block destroys the size of the next.
namespace pyext::glibc {

// Where the block after `block` starts. Nothing unless `block` has the header of a block that
// malloc() would return for about `size` bytes, and is not in a mapping of its own.
std::optional<Address> next_block(Memory& memory, Address block, uint64_t size);

// Whether the word before `block` can be the header of a block that follows one which is in use.
bool has_sound_header(Memory& memory, Address block);

// Whether a block starts where malloc() puts one that is large enough for a mapping of its own.
// free() unmaps such a block.
inline bool may_have_own_mapping(Address block) {
  return block.value() % 4096 == 2 * kWord;
}

// The heap of a thread's arena that has this address. Nothing if it lies in no such heap.
std::optional<AddressRange> arena_heap_around(Memory& memory, Address address);

enum class HeapComplaint : uint8_t {
  kNone,
  kDoubleFree,
  kBadPointer,  // which may never have come from malloc(), or whose header is damaged
  kDamage
};

// Of the message with which glibc has aborted.
HeapComplaint heap_complaint(std::string_view abort_message);

// Whether this is the name of malloc(), free() or one of their kin.
bool is_allocator_function(std::string_view name);

}  // namespace pyext::glibc

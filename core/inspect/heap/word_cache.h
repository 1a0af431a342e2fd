#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "inspect/heap/flat_array.h"
#include "platform/memory/address.h"
#include "platform/memory/memory_source.h"

namespace pyext::heap {

// Reads the target in a few nanoseconds a word, for a walk over millions of objects. Unlike Memory
// it never throws: what is not there reads as zero. Values must be aligned.
class WordCache {
 public:
  static constexpr uint64_t kPageSize = 4096;

  // `pages` must be a power of two.
  WordCache(MemorySource& source, size_t pages);

  // Forgets all pages.
  void resize(size_t pages);
  size_t size() const { return tags_.size(); }
  uint64_t pages_read() const { return pages_read_; }

  template <class T = uint64_t>
  [[gnu::always_inline]] T read(Address address) {
    const uint64_t within = address.value() & (kPageSize - sizeof(T));
    T value;
    std::memcpy(&value, &data_[(slot_of(address) * kPageSize) + within], sizeof value);
    return value;
  }
  template <class Owner, class T>
  [[gnu::always_inline]] T read(Address owner, Field<Owner, T> field) {
    return read<T>(field.in(Remote<Owner>(owner)));
  }
  [[gnu::always_inline]] Address pointer(Address address) { return read<Address>(address); }

  bool is_readable(Address address) { return tags_[slot_of(address)].is_readable; }

  // Calls `visit(index, address)` for each of `count` items, until one is not there.
  template <class Visit>
  void for_each_item(Address first, uint64_t count, uint64_t stride, Visit visit) {
    Address readable_until;
    for (uint64_t i = 0; i < count; ++i) {
      const Address item = first + (i * stride);
      if (item >= readable_until) {
        if (!is_readable(item)) return;
        readable_until = Address(item.value() | (kPageSize - 1));
      }
      visit(i, item);
    }
  }

 private:
  struct Tag {
    uint64_t page = UINT64_MAX;
    bool is_readable = false;
  };

  [[gnu::always_inline]] size_t slot_of(Address address) {
    const uint64_t page = address.value() / kPageSize;
    if (tags_[page & mask_].page != page) [[unlikely]]
      load(page);
    return page & mask_;
  }
  bool has(uint64_t page) const { return tags_[page & mask_].page == page; }
  void load(uint64_t page);

  MemorySource& source_;
  uint64_t mask_ = 0;
  uint64_t pages_read_ = 0;
  std::vector<Tag> tags_;
  FlatArray<std::byte> data_;
};

}  // namespace pyext::heap

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "inspect/heap/flat_array.h"
#include "platform/memory/address.h"

namespace pyext::heap {

// The addresses of objects, and which of them are still to be read. It has a bitmap for each page,
// so objects that are neighbours in the target are neighbours here, and each takes about two bytes.
// No two objects start within the same 16 bytes.
class AddressSet {
 public:
  // Stands for an address in 31 bits: the number of its page's record, and its place in the page.
  using Key = uint32_t;
  static constexpr Key kNoKey = UINT32_MAX;

  // Adds the address. If it is new, it is to be read, unless it is `held_back`.
  [[gnu::always_inline]] Key add(Address address, bool held_back = false) {
    const uint32_t record = record_of(address.value() / kPageSize);
    const auto place = static_cast<uint32_t>(address.value() % kPageSize / kGranule);
    const Key key = (record * kPlaces) + place;
    Page& page = pages_[record];
    const uint64_t bit = uint64_t{1} << (place % 64);
    if (page.known[place / 64] & bit) return key;
    page.known[place / 64] |= bit;
    if (address.value() % kGranule != 0) page.odd[place / 64] |= bit;
    ++size_;
    if (!held_back) release(key);
    return key;
  }
  // One that was held back is now to be read.
  [[gnu::always_inline]] void release(Key key) {
    Page& page = pages_[key / kPlaces];
    page.pending[key % kPlaces / 64] |= uint64_t{1} << (key % 64);
    if (page.is_queued) return;
    page.is_queued = true;
    next_round_.push_back(key / kPlaces);
  }
  // The next one to read. They come page by page, in rounds that each go up through the memory.
  // kNoKey if there is none.
  [[gnu::always_inline]] Key take() {
    if (taken_ == 0 && !take_more()) return kNoKey;
    const auto place = static_cast<Key>(std::countr_zero(taken_));
    taken_ &= taken_ - 1;
    return first_taken_ + place;
  }

  std::optional<Key> find(Address address) const;
  [[gnu::always_inline]] Address address_of(Key key) const {
    const Page& page = pages_[key / kPlaces];
    const uint64_t is_odd = (page.odd[key % kPlaces / 64] >> (key % 64)) & 1;
    return Address((page.number * kPageSize) + (key % kPlaces * kGranule) + (is_odd * kWord));
  }

  // Numbers the addresses from 0, for rank(). Nothing may be added afterwards.
  void freeze();
  [[gnu::always_inline]] uint32_t rank(Key key) const {
    const Page& page = pages_[key / kPlaces];
    const size_t word = key % kPlaces / 64;
    const uint64_t before = page.known[word] & ((uint64_t{1} << (key % 64)) - 1);
    return static_cast<uint32_t>(page.pending[word]) + count_bits(before);
  }

  size_t size() const { return size_; }
  size_t page_count() const { return pages_.size(); }
  bool is_full() const { return pages_.size() >= kMostPages; }
  uint64_t own_bytes() const {
    return (pages_.size() * sizeof(Page)) + (table_.size() * sizeof(uint32_t));
  }

 private:
  static constexpr uint64_t kPageSize = 4096;
  static constexpr uint64_t kGranule = 16;
  static constexpr uint32_t kPlaces = kPageSize / kGranule;
  // With room for what is added between two calls of is_full().
  static constexpr size_t kMostPages = (size_t{1} << 23) - (size_t{1} << 16);
  static constexpr uint32_t kNoRecord = UINT32_MAX;

  using Bits = std::array<uint64_t, kPlaces / 64>;
  struct Page {
    uint64_t number = 0;
    bool is_queued = false;
    Bits known{};
    Bits pending{};
    Bits odd{};  // the object starts in the second half of its granule
  };

  struct Recent {
    uint64_t number = UINT64_MAX;
    uint32_t record = 0;
  };

  size_t slot_of(uint64_t number) const {
    // Runs of eight pages stay together, for the processor's cache.
    size_t slot = ((((number / 8) * 0x9e3779b97f4a7c15) >> 32) * 8) + (number % 8);
    for (;; slot += 9) {
      const uint32_t record = table_[slot & (table_.size() - 1)];
      if (record == kNoRecord || pages_[record].number == number) return slot & (table_.size() - 1);
    }
  }
  // std::popcount is a call into libgcc unless the build assumes a processor that has it.
  static uint32_t count_bits(uint64_t bits) {
    bits -= (bits >> 1) & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333);
    return static_cast<uint32_t>(
        (((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101) >> 56);
  }

  [[gnu::always_inline]] uint32_t record_of(uint64_t number) {
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) recent = {number, find_or_add_page(number)};
    return recent.record;
  }
  uint32_t find_or_add_page(uint64_t number);
  bool take_more();

  FlatArray<Page> pages_;
  std::vector<uint32_t> table_ = std::vector<uint32_t>(1024, kNoRecord);
  std::vector<uint32_t> round_;  // of records, the next one last
  std::vector<uint32_t> next_round_;
  std::array<Recent, 64> recent_{};
  uint64_t taken_ = 0;  // a word of pending bits, which take() hands out
  Key first_taken_ = 0;
  size_t size_ = 0;
};

}  // namespace pyext::heap

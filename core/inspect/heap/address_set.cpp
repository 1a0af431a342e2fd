#include "inspect/heap/address_set.h"

#include <algorithm>
#include <bit>

namespace pyext::heap {
namespace {

// std::popcount is a call into libgcc unless the build assumes a processor that has it.
uint32_t count_bits(uint64_t bits) {
  bits -= (bits >> 1) & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333);
  return static_cast<uint32_t>((((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101) >>
                               56);
}

}  // namespace

uint32_t AddressSet::add_page(uint64_t number) {
  const auto record = static_cast<uint32_t>(pages_.size());
  pages_.push_back({number});
  if (pages_.size() * 2 > table_.size()) {
    table_.assign(table_.size() * 2, kNoRecord);
    for (uint32_t each = 0; each < record; ++each) table_[slot_of(pages_[each].number)] = each;
  }
  table_[slot_of(number)] = record;
  return record;
}

std::optional<AddressSet::Key> AddressSet::take() {
  for (;;) {
    if (round_.empty()) {
      if (next_round_.empty()) return std::nullopt;
      round_.swap(next_round_);
      std::ranges::sort(round_, std::greater(), [&](uint32_t each) { return pages_[each].number; });
    }
    Page& page = pages_[round_.back()];
    for (uint32_t i = 0; i < page.pending.size(); ++i) {
      uint64_t& bits = page.pending[i];
      if (bits == 0) continue;
      const auto place = static_cast<uint32_t>(std::countr_zero(bits));
      bits &= bits - 1;
      return (round_.back() * kPlaces) + (i * 64) + place;
    }
    page.is_queued = false;
    round_.pop_back();
  }
}

std::optional<AddressSet::Key> AddressSet::find(Address address) const {
  const uint32_t record = table_[slot_of(address.value() / kPageSize)];
  const auto place = static_cast<uint32_t>(address.value() % kPageSize / kGranule);
  if (record == kNoRecord || !((pages_[record].known[place / 64] >> (place % 64)) & 1)) return {};
  return (record * kPlaces) + place;
}

// What is pending no longer matters, so those words take the rank of each word of `known`.
void AddressSet::freeze() {
  uint32_t rank = 0;
  for (Page& page : pages_) {
    for (size_t i = 0; i < page.known.size(); ++i) {
      page.pending[i] = rank;
      rank += count_bits(page.known[i]);
    }
  }
  round_ = {};
  next_round_ = {};
}

uint32_t AddressSet::rank(Key key) const {
  const Page& page = pages_[key / kPlaces];
  const size_t word = key % kPlaces / 64;
  const uint64_t before = page.known[word] & ((uint64_t{1} << (key % 64)) - 1);
  return static_cast<uint32_t>(page.pending[word]) + count_bits(before);
}

}  // namespace pyext::heap

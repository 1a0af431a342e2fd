#include "inspect/heap/address_set.h"

#include <algorithm>
#include <utility>

namespace pyext::heap {

uint32_t AddressSet::find_or_add_page(uint64_t number) {
  if (const uint32_t known = table_[slot_of(number)]; known != kNoRecord) return known;
  const auto record = static_cast<uint32_t>(pages_.size());
  pages_.push_back({number});
  if (pages_.size() * 2 > table_.size()) {
    table_.assign(table_.size() * 2, kNoRecord);
    for (uint32_t each = 0; each < record; ++each) table_[slot_of(pages_[each].number)] = each;
  }
  table_[slot_of(number)] = record;
  return record;
}

bool AddressSet::take_more() {
  for (;;) {
    if (round_.empty()) {
      if (next_round_.empty()) return false;
      round_.swap(next_round_);
      std::ranges::sort(round_, std::greater(), [&](uint32_t each) { return pages_[each].number; });
    }
    Page& page = pages_[round_.back()];
    for (uint32_t i = 0; i < page.pending.size(); ++i) {
      if (page.pending[i] == 0) continue;
      taken_ = std::exchange(page.pending[i], 0);
      first_taken_ = (round_.back() * kPlaces) + (i * 64);
      return true;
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

}  // namespace pyext::heap

#include "platform/runtime/libstdcxx_deque.h"

#include <algorithm>

#include "platform/runtime/libstdcxx.h"

namespace pyext::libstdcxx {

std::vector<Address> Deque::items(Memory& memory, uint64_t item_size, size_t limit) const {
  constexpr uint64_t kBlockBytes = 512;
  const uint64_t block_size = std::max<uint64_t>(kBlockBytes / item_size, 1) * item_size;
  const auto is_sound = [&](const Iterator& each) {
    return each.end_of_block == each.block + block_size &&
           AddressRange{each.block, each.end_of_block}.contains(each.item) &&
           static_cast<uint64_t>(each.item - each.block) % item_size == 0;
  };
  if (!is_sound(begin) || !is_sound(end) || end.slot < begin.slot)
    throw ReadError(blocks, "a damaged deque");
  std::vector<Address> found;
  for (Iterator at = begin; at.item != end.item && found.size() < limit;) {
    found.push_back(at.item);
    at.item = at.item + item_size;
    if (at.item != at.end_of_block) continue;
    at.slot = at.slot + kWord;
    if (at.slot > end.slot) throw ReadError(blocks, "a damaged deque");
    at.item = memory.read<Address>(at.slot);
    at.end_of_block = at.item + block_size;
  }
  return found;
}

bool is_hash_table(Memory& memory, Address address) {
  struct Whole {
    HashTable start;
    float max_load = 0;
    uint64_t next_resize = 0;
    Address only_bucket;
  };
  static_assert(sizeof(Whole) == kHashTableSize);
  const auto table = memory.try_read<Whole>(address);
  if (!table || table->max_load != 1.0F || !table->start.buckets) return false;
  const HashTable& start = table->start;
  const bool has_own_bucket = start.buckets == address + (kHashTableSize - kWord);
  return start.size <= start.bucket_count && (start.bucket_count == 1) == has_own_bucket &&
         (start.size == 0) == !start.first;
}

}  // namespace pyext::libstdcxx

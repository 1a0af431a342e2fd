#include "platform/runtime/libstdcxx.h"

#include <unordered_set>

namespace pyext::libstdcxx {

size_t StdVector::size(uint64_t item_size, size_t limit) const {
  const auto bytes = static_cast<uint64_t>(end - begin);
  if (end < begin || capacity < end || bytes % item_size != 0 || bytes / item_size > limit) {
    throw ReadError(begin, "a damaged vector");
  }
  return bytes / item_size;
}

bool SharedPointer::is_alive(Memory& memory) const {
  return control && memory.try_read<ControlBlock>(control).value_or(ControlBlock{}).owners > 0;
}

std::vector<Address> HashTable::items(Memory& memory, size_t limit) const {
  std::vector<Address> found;
  std::unordered_set<Address> seen;
  for (Address link = first; link && found.size() < limit && seen.insert(link).second;) {
    const auto next = memory.try_read<Address>(link);
    if (!next) break;
    found.push_back(link + sizeof(Address));
    link = *next;
  }
  return found;
}

}  // namespace pyext::libstdcxx

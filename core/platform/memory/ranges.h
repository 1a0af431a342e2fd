#pragma once

#include <algorithm>
#include <functional>
#include <iterator>

#include "platform/memory/address.h"

namespace pyext {

// In a container that is sorted by its items' ranges, the item that holds `address`, or null.
template <class Items, class RangeOf>
auto* find_holder(Items& items, Address address, RangeOf range_of) {
  const auto after = std::ranges::upper_bound(
      items, address, {}, [&](const auto& item) { return std::invoke(range_of, item).start; });
  const bool found =
      after != items.begin() && std::invoke(range_of, *std::prev(after)).contains(address);
  return found ? &*std::prev(after) : nullptr;
}

}  // namespace pyext

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "inspect/cpython/layout.h"

// Reads the items of a dict or a set in bounded time.
//
// Neither shrinks its table when items are removed, so a few items can lie anywhere among millions
// of empty slots. pyext searches a fixed number of slots at the start of the table, and as many
// where the other items usually are. The container's own count tells whether it has found them all.
namespace pyext::cpython {

struct Item {
  Object key;
  Object value;  // in a set, the key again
};

struct Items {
  std::vector<Item> found;  // in the container's order
  uint64_t total = 0;       // how many the container holds
  // Set if slots that may hold items were skipped: how many of `found` come before those slots.
  std::optional<size_t> gap;

  bool is_complete() const { return !gap && found.size() >= total; }
};

struct SparseTable {
  uint64_t slots = 0;
  uint64_t item_count = 0;
  // When the oldest items are the ones that were removed, the others lie just before this slot.
  uint64_t likely_end = 0;
  // Returns an Item for each slot of a range. That of an empty slot has a null value.
  std::function<std::vector<Item>(uint64_t first, size_t count)> read;
};

// At most `limit` items. A larger limit also searches more slots. Throws ReadError.
Items read_items(const SparseTable& table, size_t limit);

// At most `count` items, from the one at position `first` on. Unlike read_items(), this leaves no
// gap. So in a table with empty slots it counts the items from the nearer end. Throws ReadError.
std::vector<Item> read_page(const SparseTable& table, uint64_t first, size_t count);

}  // namespace pyext::cpython

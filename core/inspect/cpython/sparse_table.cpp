#include "inspect/cpython/sparse_table.h"

#include <algorithm>

#include "support/interrupt.h"

namespace pyext::cpython {
namespace {

constexpr uint64_t kSlotsPerItem = 256;
constexpr uint64_t kNarrowWindow = 2048;
constexpr uint64_t kUsualWindow = 65'536;
constexpr uint64_t kFirstRead = 64;  // slots; each later read is twice as large
constexpr uint64_t kLargestRead = 4096;

// Appends the items in the slots [first, end), until there are `wanted`.
void search(const SparseTable& table, uint64_t first, uint64_t end, uint64_t wanted,
            std::vector<Item>& found) {
  for (uint64_t size = kFirstRead; first < end && found.size() < wanted;
       first += size, size = std::min(2 * size, kLargestRead)) {
    check_interrupt();
    for (const Item& item : table.read(first, std::min(size, end - first))) {
      if (item.value && found.size() < wanted) found.push_back(item);
    }
  }
}

// Searches `window` slots at the start, and as many where the other items are likely to be.
Items read_windows(const SparseTable& table, size_t limit, uint64_t window) {
  Items items{{}, std::min(table.item_count, table.slots)};
  const uint64_t wanted = std::min(items.total, limit);
  search(table, 0, std::min(window, table.slots), wanted, items.found);
  if (items.found.size() == wanted || window >= table.slots) return items;

  const size_t before = items.found.size();
  const uint64_t missing = items.total - before;
  const uint64_t likely_end = std::min(table.likely_end, table.slots);
  const uint64_t start =
      std::max(window, likely_end - std::min(likely_end, std::max(missing, window)));
  const uint64_t end = std::min(start + window, table.slots);
  // Finding every missing item here proves that the skipped slots are empty.
  search(table, start, end, missing <= window ? items.total : wanted, items.found);
  if (items.found.size() < items.total && start > window) {
    items.gap = before;
  } else if (items.found.size() < wanted && end < table.slots) {
    items.gap = items.found.size();
  }
  items.found.resize(std::min<uint64_t>(items.found.size(), wanted));
  return items;
}

}  // namespace

Items read_items(const SparseTable& table, size_t limit) {
  // A narrow search is usually enough.
  Items items = read_windows(table, limit, kNarrowWindow);
  if (items.gap) items = read_windows(table, limit, kUsualWindow);
  const uint64_t widest = std::min<uint64_t>(limit, UINT32_MAX) * kSlotsPerItem;
  return items.gap && widest > kUsualWindow ? read_windows(table, limit, widest) : items;
}

std::vector<Item> read_page(const SparseTable& table, uint64_t first, size_t count) {
  const uint64_t total = std::min(table.item_count, table.slots);
  if (first >= total) return {};
  count = std::min<uint64_t>(count, total - first);
  std::vector<Item> page;
  if (total == table.slots) {
    search(table, first, first + count, count, page);
    return page;
  }
  const uint64_t after = total - first - count;
  const bool backwards = after < first;
  uint64_t to_skip = backwards ? after : first;
  for (uint64_t done = 0, size = kFirstRead; done < table.slots && page.size() < count;
       done += size, size = std::min(2 * size, kLargestRead)) {
    check_interrupt();
    size = std::min(size, table.slots - done);
    std::vector<Item> slots = table.read(backwards ? table.slots - done - size : done, size);
    if (backwards) std::ranges::reverse(slots);
    for (const Item& item : slots) {
      if (!item.value) continue;
      if (to_skip > 0) {
        --to_skip;
      } else if (page.size() < count) {
        page.push_back(item);
      }
    }
  }
  if (backwards) std::ranges::reverse(page);
  return page;
}

}  // namespace pyext::cpython

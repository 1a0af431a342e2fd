#include "inspect/cpython/containers.h"

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "support/interrupt.h"

namespace pyext::cpython {
namespace {

// No installed header has the next structures.
struct DequeBody {
  uint64_t size;
  Address first_block;
  Address last_block;
  uint64_t first_index;
  uint64_t last_index;
  uint64_t state;
  int64_t max_length;
};

constexpr uint64_t kBlockLength = 64;
struct DequeBlock {
  Address previous;
  std::array<Object, kBlockLength> items;
  Address next;
};

// A queue.SimpleQueue up to 3.12, and from 3.13.
struct ListQueueBody {
  Address lock;
  int locked;
  Object list;
  uint64_t first;
};
struct RingQueueBody {
  bool has_waiters;
  uint64_t next_free;
  uint64_t first;
  Address items;
  uint64_t capacity;
  uint64_t count;
};

// An OrderedDict is a dict, followed by pointers to the first and the last of these.
struct OrderNode {
  Object key;
  Hash hash;
  Address next;
  Address previous;
};

DequeBody body_of(const Python& python, Object deque) {
  const auto body = python.memory.read<DequeBody>(deque + python.layout.object.header_size);
  constexpr uint64_t kLargestDeque = uint64_t{1} << 34;
  if (body.first_index > kBlockLength || body.size > kLargestDeque) {
    throw ReadError(deque, "a damaged deque");
  }
  return body;
}

SparseTable table_of_set(const Python& python, Object set) {
  struct Entry {
    Object key;
    int64_t hash;  // -1, which no object has, marks a removed key
  };
  const auto& layout = python.layout.set;
  const uint64_t mask = python.read(set, layout.mask);
  if (mask & (mask + 1)) throw ReadError(set, "a set of impossible size");
  const Address table = python.read(set, layout.table);
  const auto read = [&python, table](uint64_t first, size_t count) {
    std::vector<Item> items;
    items.reserve(count);
    for (const Entry& entry :
         python.memory.read_array<Entry>(table + (first * sizeof(Entry)), count)) {
      items.push_back({entry.key, entry.hash == -1 ? Object() : entry.key});
    }
    return items;
  };
  // pop() empties the table from its start. Integers counted up from 0 lie in the slots of their
  // own numbers, and so end at the number of slots that were ever filled.
  const uint64_t filled = python.read(set, layout.filled);
  const uint64_t likely_end = python.read(set, layout.finger) > filled ? mask + 1 : filled;
  return {mask + 1, python.read(set, layout.count), likely_end, read};
}

// Nothing if the list and the dict disagree. They do for an instant during a change, and for good
// after a change through dict's own methods.
std::optional<std::vector<Item>> ordered_page(const Python& python, Object mapping,
                                              const Dict& dict, uint64_t first, size_t count) {
  const uint64_t total = dict.read(0).total;
  std::vector<Item> page;
  if (first >= total) return page;
  count = std::min<uint64_t>(count, total - first);
  const uint64_t after = total - first - count;
  const bool backwards = after < first;
  auto next =
      python.memory.read<Address>(mapping + python.layout.dict.size + (backwards ? kWord : 0));
  for (uint64_t position = 0; page.size() < count; ++position) {
    check_interrupt();
    if (!next) return std::nullopt;
    const auto node = python.memory.read<OrderNode>(next);
    next = backwards ? node.previous : node.next;
    if (position < std::min(first, after)) continue;
    const Object value = dict.find(node.hash, [&](Object key) { return key == node.key; });
    if (!value) return std::nullopt;
    page.push_back({node.key, value});
  }
  if (backwards) std::ranges::reverse(page);
  return page;
}

}  // namespace

Deque read_deque(const Python& python, Object deque, size_t limit) {
  const DequeBody body = body_of(python, deque);
  Deque result{{}, body.size, body.max_length};
  const size_t count = std::min(body.size, limit);
  uint64_t index = body.first_index;
  for (Address next = body.first_block; result.items.size() < count; index = 0) {
    const auto block = python.memory.read<DequeBlock>(next);
    for (; index < kBlockLength && result.items.size() < count; ++index) {
      result.items.push_back(block.items.at(index));
    }
    next = block.next;
  }
  return result;
}

std::vector<Object> deque_page(const Python& python, Object deque, uint64_t first, size_t count) {
  const DequeBody body = body_of(python, deque);
  if (first >= body.size) return {};
  const uint64_t index = body.first_index + first;
  const uint64_t blocks_before = index / kBlockLength;
  const uint64_t blocks_after = ((body.first_index + body.size - 1) / kBlockLength) - blocks_before;
  const bool forwards = blocks_before <= blocks_after;
  auto block = python.memory.read<DequeBlock>(forwards ? body.first_block : body.last_block);
  for (uint64_t i = 0; i < std::min(blocks_before, blocks_after); ++i) {
    check_interrupt();
    block = python.memory.read<DequeBlock>(forwards ? block.next : block.previous);
  }
  std::vector<Object> page(std::min<uint64_t>(count, body.size - first));
  for (size_t i = 0; i < page.size(); ++i) {
    const uint64_t within = (index + i) % kBlockLength;
    if (within == 0 && i > 0) block = python.memory.read<DequeBlock>(block.next);
    page[i] = block.items.at(within);
  }
  return page;
}

Object deque_item(const Python& python, Object deque, uint64_t position) {
  return deque_page(python, deque, position, 1).at(0);
}

std::vector<Object> simple_queue_items(const Python& python, Object queue, size_t limit,
                                       size_t skipped) {
  if (python.layout.minor <= 12) {
    const auto body = read_body<ListQueueBody>(python, queue);
    return sequence_items(python, body.list, limit, body.first + skipped);
  }
  const auto ring = read_body<RingQueueBody>(python, queue);
  if (ring.count > ring.capacity) throw ReadError(queue, "a damaged SimpleQueue");
  std::vector<Object> items(std::min(ring.count - std::min(ring.count, skipped), limit));
  const uint64_t first = ring.first + skipped;
  for (size_t i = 0; i < items.size(); ++i)
    items[i] = python.memory.read<Object>(ring.items + ((first + i) % ring.capacity * kWord));
  return items;
}

Items set_items(const Python& python, Object set, size_t limit) {
  return read_items(table_of_set(python, set), limit);
}

std::vector<Item> set_page(const Python& python, Object set, uint64_t first, size_t count) {
  return read_page(table_of_set(python, set), first, count);
}

Items mapping_items(Types& types, Object mapping, size_t limit) {
  const Python& python = types.python();
  const Dict dict = Dict::of(python, mapping);
  if (!types.of(mapping).derives_from("collections.OrderedDict")) return dict.read(limit);

  auto found = ordered_page(python, mapping, dict, 0, limit);
  return found ? Items{std::move(*found), dict.read(0).total} : dict.read(limit);
}

std::vector<Item> mapping_page(Types& types, Object mapping, uint64_t first, size_t count) {
  const Dict dict = Dict::of(types.python(), mapping);
  auto ordered = types.of(mapping).derives_from("collections.OrderedDict")
                     ? ordered_page(types.python(), mapping, dict, first, count)
                     : std::nullopt;
  return ordered ? std::move(*ordered) : dict.page(first, count);
}

}  // namespace pyext::cpython

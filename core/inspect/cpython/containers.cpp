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

// An OrderedDict is a dict, followed by a pointer to the first of these.
struct OrderNode {
  Object key;
  Hash hash;
  Address next;
};

DequeBody body_of(const Python& python, Object deque) {
  const auto body = python.memory.read<DequeBody>(deque + python.layout.object.header_size);
  constexpr uint64_t kLargestDeque = uint64_t{1} << 34;
  if (body.first_index > kBlockLength || body.size > kLargestDeque) {
    throw ReadError(deque, "a damaged deque");
  }
  return body;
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

Object deque_item(const Python& python, Object deque, uint64_t position) {
  const DequeBody body = body_of(python, deque);
  const uint64_t index = body.first_index + position;
  const uint64_t blocks_before = index / kBlockLength;
  const uint64_t blocks_after = ((body.first_index + body.size - 1) / kBlockLength) - blocks_before;
  const bool forwards = blocks_before <= blocks_after;
  auto block = python.memory.read<DequeBlock>(forwards ? body.first_block : body.last_block);
  for (uint64_t i = 0; i < std::min(blocks_before, blocks_after); ++i) {
    check_interrupt();
    block = python.memory.read<DequeBlock>(forwards ? block.next : block.previous);
  }
  return block.items.at(index % kBlockLength);
}

std::vector<Object> simple_queue_items(const Python& python, Object queue, size_t limit) {
  if (python.layout.minor <= 12) {
    const auto body = read_body<ListQueueBody>(python, queue);
    return sequence_items(python, body.list, limit, body.first);
  }
  const auto ring = read_body<RingQueueBody>(python, queue);
  if (ring.count > ring.capacity) throw ReadError(queue, "a damaged SimpleQueue");
  std::vector<Object> items(std::min<uint64_t>(ring.count, limit));
  for (size_t i = 0; i < items.size(); ++i)
    items[i] = python.memory.read<Object>(ring.items + ((ring.first + i) % ring.capacity * kWord));
  return items;
}

Items set_items(const Python& python, Object set, size_t limit) {
  struct Entry {
    Object key;
    int64_t hash;  // -1, which no object has, marks a removed key
  };
  const auto& layout = python.layout.set;
  const uint64_t mask = python.read(set, layout.mask);
  if (mask & (mask + 1)) throw ReadError(set, "a set of impossible size");
  const Address table = python.read(set, layout.table);
  const auto read = [&](uint64_t first, size_t count) {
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
  return read_items({mask + 1, python.read(set, layout.count), likely_end, read}, limit);
}

Items mapping_items(Types& types, Object mapping, size_t limit) {
  const Python& python = types.python();
  const Dict dict = Dict::of(python, mapping);
  if (!types.of(mapping).derives_from("collections.OrderedDict")) return dict.read(limit);

  Items items = dict.read(0);
  auto next = python.memory.read<Address>(mapping + python.layout.dict.size);
  while (items.found.size() < std::min(limit, items.total)) {
    // The list and the dict disagree for an instant during a change, and for good after a change
    // through dict's own methods.
    if (!next) return dict.read(limit);
    const auto node = python.memory.read<OrderNode>(next);
    const Object value = dict.find(node.hash, [&](Object key) { return key == node.key; });
    if (!value) return dict.read(limit);
    items.found.push_back({node.key, value});
    next = node.next;
  }
  return items;
}

}  // namespace pyext::cpython

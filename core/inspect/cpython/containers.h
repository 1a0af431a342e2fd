#pragma once

#include <vector>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/types.h"

// Readers of deques, sets and ordered mappings. The cost of each depends on its `limit`, and not on
// the size of the container. All throw ReadError.
namespace pyext::cpython {

struct Deque {
  std::vector<Object> items;  // the first of them
  uint64_t size = 0;
  int64_t max_length = -1;
};
Deque read_deque(const Python& python, Object deque, size_t limit);
// `position` must be less than the size. As in Python, this walks from the nearer end.
Object deque_item(const Python& python, Object deque, uint64_t position);

std::vector<Object> simple_queue_items(const Python& python, Object queue, size_t limit,
                                       size_t skipped = 0);

// Of a set or a frozenset, in the order in which Python iterates over them.
Items set_items(const Python& python, Object set, size_t limit);

// Of a dict, or of an OrderedDict in its own order.
Items mapping_items(Types& types, Object mapping, size_t limit);

// Each gives at most `count` items, from the one at position `first` on. Only a dict from which
// nothing was removed has its items at known places. In the others, these count from the nearer
// end.
std::vector<Object> deque_page(const Python& python, Object deque, uint64_t first, size_t count);
std::vector<Item> set_page(const Python& python, Object set, uint64_t first, size_t count);
std::vector<Item> mapping_page(Types& types, Object mapping, uint64_t first, size_t count);

}  // namespace pyext::cpython

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "inspect/cpython/hashes.h"
#include "inspect/cpython/python.h"
#include "inspect/cpython/sparse_table.h"

namespace pyext::cpython {

// The items of a dict, or the attributes of an instance, which need not have a dict to hold them.
class Dict {
 public:
  // These throw ReadError, as do the methods.
  static Dict of(const Python& python, Object dict);
  // Empty for an object with no attributes of its own.
  static Dict attributes_of(const Python& python, Object instance);

  // The first items in the order of insertion, and what was left out.
  Items read(size_t limit) const;
  // The same, for a caller that can do without some items.
  std::vector<Item> items(size_t limit) const { return read(limit).found; }
  // As read_page() gives them.
  std::vector<Item> page(uint64_t first, size_t count) const;

  // The value for a str key; null if there is none.
  Object get(std::string_view name) const;
  // The value for the key that has this hash and `matches`; null if there is none.
  Object find(Hash hash, const std::function<bool(Object key)>& matches) const;

 private:
  Dict(const Python& python, Remote<DictKeys> keys, Remote<DictValues> values);

  SparseTable table() const;
  // The value of a deleted entry is null.
  std::vector<Item> entries(uint64_t first, size_t count) const;
  size_t words_per_entry() const { return entries_have_hash_ ? 3 : 2; }
  // What a slot of the hash table holds: the position of an entry, or a negative mark.
  int64_t index_at(uint64_t slot) const;

  // From 3.11, instances that share keys each record the order in which they got them.
  std::vector<uint8_t> own_order() const;

  const Python& python_;
  Remote<DictValues> values_;  // null unless the keys are shared between instances
  Address indices_;
  uint64_t slots_ = 0;
  uint64_t index_width_ = 1;  // in bytes
  Address entries_;
  size_t entry_count_ = 0;  // deleted ones too
  uint64_t item_count_ = 0;
  bool entries_have_hash_ = true;
};

// A module of an interpreter's sys.modules; null if it has not been imported.
Object find_module(const Python& python, Remote<InterpreterState> interpreter,
                   std::string_view name);

}  // namespace pyext::cpython

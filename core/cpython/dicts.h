#pragma once

#include <string_view>
#include <vector>

#include "cpython/python.h"

namespace pyext::cpython {

struct Item {
  Object key;
  Object value;
};

// The items of a dict, or the attributes of an instance, which need not have a dict to hold them.
class Dict {
 public:
  // These throw ReadError, as do the methods.
  static Dict of(const Python& python, Object dict);
  // Empty for an object with no attributes of its own.
  static Dict attributes_of(const Python& python, Object instance);

  // In the order of insertion.
  std::vector<Item> items(size_t limit) const;
  // Null if there is no such key.
  Object get(std::string_view name) const;

 private:
  Dict(const Python& python, Remote<DictKeys> keys, Remote<DictValues> values);

  // Its value is null if the entry was deleted.
  Item entry(size_t index) const;

  // From 3.11, instances that share keys each record the order in which they got them.
  std::vector<uint8_t> own_order() const;

  const Python& python_;
  Remote<DictValues> values_;  // null unless the keys are shared between instances
  Address entries_;
  size_t entry_count_ = 0;
  bool entries_have_hash_ = true;
};

// A module of an interpreter's sys.modules; null if it has not been imported.
Object find_module(const Python& python, Remote<InterpreterState> interpreter,
                   std::string_view name);

}  // namespace pyext::cpython

#include "cpython/dicts.h"

#include <algorithm>

#include "base/interrupt.h"
#include "cpython/objects.h"

namespace pyext::cpython {
namespace {

constexpr uint64_t kWord = sizeof(Address);

uint64_t index_table_size(const Python& python, Remote<DictKeys> keys) {
  const auto& layout = python.layout.keys;
  if (layout.log2_index_bytes) {
    return uint64_t{1} << (python.read(keys, layout.log2_index_bytes) % 48);
  }
  const auto slots = static_cast<uint64_t>(python.read(keys, layout.size));
  if (slots <= 0xff) return slots;
  if (slots <= 0xffff) return slots * 2;
  return slots * (slots <= 0xffffffff ? 4 : 8);
}

struct ManagedAttributes {
  Object dict;
  Remote<DictValues> values;
};

// From 3.11 an instance keeps only an array of values, until something asks for its dict.
ManagedAttributes read_managed(const Python& python, Object instance, Object type) {
  const Layout& layout = python.layout;
  const Address slot = python.read(instance, layout.object.managed_dict);
  if (layout.object.managed_values) {
    return {Object(slot), python.read(instance, layout.object.managed_values)};
  }
  if (slot.value() & 1) return {Object(), Remote<DictValues>(slot + 1)};
  if (slot || !has_type_flag(python, instance, layout.type_flag.inline_values)) {
    return {Object(slot), {}};
  }
  const Remote<DictValues> values(instance +
                                  static_cast<uint64_t>(python.read(type, layout.type.basic_size)));
  return {Object(), python.read(values, layout.values.valid) ? values : Remote<DictValues>()};
}

}  // namespace

Dict::Dict(const Python& python, Remote<DictKeys> keys, Remote<DictValues> values)
    : python_(python), values_(values) {
  if (!keys) return;
  const Layout& layout = python.layout;
  const uint64_t index_size = index_table_size(python, keys);
  entry_count_ = static_cast<size_t>(python.read(keys, layout.keys.entry_count));
  if (entry_count_ > index_size) throw ReadError(keys, "a dict with more entries than slots");
  if (values && layout.values.capacity) {
    entry_count_ = std::min<size_t>(entry_count_, python.read(values, layout.values.capacity));
  }
  entries_ = layout.keys.indices.in(keys) + index_size;
  entries_have_hash_ =
      !layout.keys.kind || python.read(keys, layout.keys.kind) == layout.keys.general_kind;
}

Dict Dict::of(const Python& python, Object dict) {
  const Layout& layout = python.layout;
  if (!has_type_flag(python, dict, layout.type_flag.is_dict)) throw ReadError(dict, "not a dict");
  return {python, python.read(dict, layout.dict.keys), python.read(dict, layout.dict.values)};
}

Dict Dict::attributes_of(const Python& python, Object instance) {
  const Layout& layout = python.layout;
  const Object type = type_of(python, instance);
  Object dict;
  if (has_type_flag(python, instance, layout.type_flag.managed_dict)) {
    const ManagedAttributes managed = read_managed(python, instance, type);
    if (managed.values) return {python, python.read(type, layout.type.shared_keys), managed.values};
    dict = managed.dict;
  } else if (const int64_t offset = python.read(type, layout.type.dict_offset); offset > 0) {
    dict = python.memory.read<Object>(instance + static_cast<uint64_t>(offset));
  } else if (offset < 0) {
    // Up to 3.11 a subclass of tuple, int or bytes keeps its dict after its items.
    const auto count = static_cast<uint64_t>(python.read(instance, layout.object.size));
    const uint64_t items =
        std::min(count, -count) * static_cast<uint64_t>(python.read(type, layout.type.item_size));
    const uint64_t size = static_cast<uint64_t>(python.read(type, layout.type.basic_size)) + items;
    dict = python.memory.read<Object>(instance + ((size + kWord - 1) / kWord * kWord) +
                                      static_cast<uint64_t>(offset));
  }
  return dict ? of(python, dict) : Dict(python, {}, {});
}

Item Dict::entry(size_t index) const {
  check_interrupt();
  const uint64_t hash_size = entries_have_hash_ ? kWord : 0;
  auto item =
      python_.memory.read<Item>(entries_ + (index * (hash_size + sizeof(Item))) + hash_size);
  if (values_) {
    item.value =
        python_.memory.read<Object>(python_.layout.values.items.in(values_) + (index * kWord));
  }
  return item;
}

std::vector<uint8_t> Dict::own_order() const {
  const auto& layout = python_.layout.values;
  if (layout.count) {
    const Address after =
        layout.items.in(values_) + (python_.read(values_, layout.capacity) * kWord);
    return python_.memory.read_array<uint8_t>(after, python_.read(values_, layout.count));
  }
  // Before 3.13 the count, and then the order, run backwards from before the values.
  const auto count = python_.memory.read<uint8_t>(values_ - 2);
  std::vector<uint8_t> order = python_.memory.read_array<uint8_t>(values_ - 2 - count, count);
  std::ranges::reverse(order);
  return order;
}

std::vector<Item> Dict::items(size_t limit) const {
  std::vector<Item> items;
  if (values_ && python_.layout.minor >= 11) {
    for (const uint8_t index : own_order()) {
      if (index >= entry_count_ || items.size() == limit) break;
      if (const Item item = entry(index); item.value) items.push_back(item);
    }
    return items;
  }
  for (size_t index = 0; index < entry_count_ && items.size() < limit; ++index) {
    if (const Item item = entry(index); item.value) items.push_back(item);
  }
  return items;
}

// String hashes are salted with a secret of the target, so this searches in order.
Object Dict::get(std::string_view name) const {
  for (size_t index = 0; index < entry_count_; ++index) {
    const Item item = entry(index);
    if (item.value && str_equals(python_, item.key, name)) return item.value;
  }
  return {};
}

Object find_module(const Python& python, Remote<InterpreterState> interpreter,
                   std::string_view name) {
  const Object modules = python.read(interpreter, python.layout.interpreter.modules);
  return modules ? Dict::of(python, modules).get(name) : Object();
}

}  // namespace pyext::cpython

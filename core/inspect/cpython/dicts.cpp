#include "inspect/cpython/dicts.h"

#include <algorithm>

#include "inspect/cpython/literals.h"
#include "inspect/cpython/objects.h"
#include "support/interrupt.h"

namespace pyext::cpython {
namespace {

// In a dict with no more entries, a name is found faster by comparing than by hashing.
constexpr size_t kMostEntriesCompared = 8;
constexpr int64_t kNeverUsedSlot = -1;

uint64_t slot_count(const Python& python, Remote<DictKeys> keys) {
  const auto& layout = python.layout.keys;
  if (layout.log2_size) return uint64_t{1} << (python.read(keys, layout.log2_size) % 48);
  return static_cast<uint64_t>(python.read(keys, layout.size));
}

uint64_t index_width(uint64_t slots) {
  if (slots <= 0xff) return 1;
  if (slots <= 0xffff) return 2;
  return slots <= 0xffffffff ? 4 : 8;
}

// From 3.11 the keys say how large it is: the one table that all empty dicts share is padded.
uint64_t index_table_size(const Python& python, Remote<DictKeys> keys, uint64_t slots) {
  const auto& layout = python.layout.keys;
  if (!layout.log2_index_bytes) return slots * index_width(slots);
  return uint64_t{1} << (python.read(keys, layout.log2_index_bytes) % 48);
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
  slots_ = slot_count(python, keys);
  index_width_ = index_width(slots_);
  entry_count_ = static_cast<size_t>(python.read(keys, layout.keys.entry_count));
  if (entry_count_ > slots_) throw ReadError(keys, "a dict with more entries than slots");
  if (values && layout.values.capacity) {
    entry_count_ = std::min<size_t>(entry_count_, python.read(values, layout.values.capacity));
  }
  item_count_ = entry_count_;
  indices_ = layout.keys.indices.in(keys);
  entries_ = indices_ + index_table_size(python, keys, slots_);
  entries_have_hash_ =
      !layout.keys.kind || python.read(keys, layout.keys.kind) == layout.keys.general_kind;
}

Dict Dict::of(const Python& python, Object dict) {
  const Layout& layout = python.layout;
  if (!has_type_flag(python, dict, layout.type_flag.is_dict)) throw ReadError(dict, "not a dict");
  Dict result(python, python.read(dict, layout.dict.keys), python.read(dict, layout.dict.values));
  result.item_count_ = python.read(dict, layout.dict.count);
  return result;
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

std::vector<Item> Dict::entries(uint64_t first, size_t count) const {
  const size_t width = words_per_entry();
  const auto words =
      python_.memory.read_array<Object>(entries_ + (first * width * kWord), count * width);
  const auto own_values = python_.memory.read_array<Object>(
      python_.layout.values.items.in(values_) + (first * kWord), values_ ? count : 0);
  std::vector<Item> items(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t end = (i + 1) * width;
    items[i] = {words[end - 2], values_ ? own_values[i] : words[end - 1]};
  }
  return items;
}

int64_t Dict::index_at(uint64_t slot) const {
  const Address address = indices_ + (slot * index_width_);
  switch (index_width_) {
    case 1:
      return python_.memory.read<int8_t>(address);
    case 2:
      return python_.memory.read<int16_t>(address);
    case 4:
      return python_.memory.read<int32_t>(address);
    default:
      return python_.memory.read<int64_t>(address);
  }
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

SparseTable Dict::table() const {
  return {entry_count_, item_count_, entry_count_,
          [this](uint64_t first, size_t count) { return entries(first, count); }};
}

std::vector<Item> Dict::page(uint64_t first, size_t count) const {
  if (!values_) return read_page(table(), first, count);
  std::vector<Item> all = items(entry_count_);  // Shared keys are few.
  all.erase(all.begin(), all.begin() + static_cast<ptrdiff_t>(std::min(first, all.size())));
  all.resize(std::min(count, all.size()));
  return all;
}

Items Dict::read(size_t limit) const {
  if (!values_ || python_.layout.minor < 11) return read_items(table(), limit);
  Items items;
  const std::vector<Item> shared = entries(0, std::min<size_t>(entry_count_, UINT8_MAX));
  for (const uint8_t index : own_order()) {
    if (index >= shared.size()) break;
    if (shared[index].value && items.total++ < limit) items.found.push_back(shared[index]);
  }
  return items;
}

Object Dict::get(std::string_view name) const {
  const auto matches = [&](Object key) { return str_equals(python_, key, name); };
  if (entry_count_ > kMostEntriesCompared) {
    if (const auto hash = hash_of_str(python_, code_points_of(name))) return find(*hash, matches);
  }
  constexpr size_t kEntriesPerRead = 256;
  for (size_t first = 0; first < entry_count_; first += kEntriesPerRead) {
    check_interrupt();
    for (const Item& item : entries(first, std::min(kEntriesPerRead, entry_count_ - first))) {
      if (item.value && matches(item.key)) return item.value;
    }
  }
  return {};
}

// Visits the slots in the interpreter's order. The high bits of the hash steer the first steps, and
// after those the steps pass through every slot once.
Object Dict::find(Hash hash, const std::function<bool(Object key)>& matches) const {
  constexpr uint64_t kSteeredSteps = 13;
  constexpr uint64_t kMostSteps = 1'000'000;  // only a damaged table is this crowded
  if (entry_count_ == 0) return {};
  uint64_t slot = hash;
  uint64_t high_bits = hash;
  for (uint64_t step = 0; step < std::min(slots_ + kSteeredSteps, kMostSteps); ++step) {
    check_interrupt();
    const int64_t index = index_at(slot & (slots_ - 1));
    if (index == kNeverUsedSlot) break;
    if (const auto position = static_cast<uint64_t>(index); position < entry_count_) {
      const Item item = entries(position, 1).front();
      const Address stored_hash = entries_have_hash_
                                      ? entries_ + (position * words_per_entry() * kWord)
                                      : Address(python_.layout.str.hash.in(item.key));
      if (item.value && python_.memory.probe<Hash>(stored_hash) == hash && matches(item.key)) {
        return item.value;
      }
    }
    high_bits >>= 5;
    slot = (5 * slot) + high_bits + 1;
  }
  return {};
}

Object find_module(const Python& python, Remote<InterpreterState> interpreter,
                   std::string_view name) {
  const Object modules = python.read(interpreter, python.layout.interpreter.modules);
  return modules ? Dict::of(python, modules).get(name) : Object();
}

}  // namespace pyext::cpython

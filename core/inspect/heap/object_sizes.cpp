// The sizes of objects. The tests compare them with sys.getsizeof() on each release.

#include <algorithm>

#include "inspect/heap/object_reader.h"

namespace pyext::heap {
namespace {

uint64_t usable_entries(uint64_t slots) {
  return slots * 2 / 3;
}

}  // namespace

// A size that damage has made huge would hide every true holder.
uint64_t ObjectReader::checked(Address start, uint64_t bytes) {
  constexpr uint64_t kLargestUnchecked = uint64_t{1} << 20;
  constexpr uint64_t kLargest = uint64_t{1} << 44;
  if (bytes <= kLargestUnchecked) return bytes;
  return bytes < kLargest && words_.is_readable(start + (bytes - WordCache::kPageSize)) ? bytes : 0;
}

uint64_t ObjectReader::digit_count(Address integer) {
  if (layout_.integer.tag) return words_.read(integer, layout_.integer.tag) >> 3;
  const uint64_t size = item_count(integer);
  return std::min(size, -size);
}

uint64_t ObjectReader::str_size(Address str) {
  const auto& layout = layout_.str;
  const auto bits = [&](BitField<cpython::PyObject> field) {
    const auto word = words_.read<uint32_t>(str + (uint64_t{field.first_bit} / 32 * 4));
    return (word >> (field.first_bit % 32)) & ((1U << field.width) - 1);
  };
  const uint64_t length = static_cast<uint64_t>(words_.read(str, layout.length)) + 1;
  const bool is_compact = bits(layout.compact);
  if (is_compact && bits(layout.ascii)) return layout.ascii_size + checked(str, length);
  const Address data = is_compact ? str + layout.compact_size : words_.read(str, layout.data);
  uint64_t size =
      layout.compact_size + (is_compact ? 0 : kWord) + checked(data, length * bits(layout.kind));
  // The length and the address of a copy in UTF-8, if one was ever asked for.
  const Address utf8 = words_.pointer(str + layout.ascii_size + kWord);
  if (utf8 && utf8 != data) size += checked(utf8, words_.read(str + layout.ascii_size) + 1);
  return size;
}

ObjectReader::Keys ObjectReader::read_keys(Address keys) {
  const auto& layout = layout_.keys;
  Keys result{.entry_size = 3 * kWord};
  uint64_t index_bytes = 0;
  if (layout.log2_size) {
    result.slots = uint64_t{1} << (words_.read(keys, layout.log2_size) % 40);
    index_bytes = uint64_t{1} << (words_.read(keys, layout.log2_index_bytes) % 44);
    if (words_.read(keys, layout.kind) != layout.general_kind) result.entry_size = 2 * kWord;
  } else {
    result.slots = static_cast<uint64_t>(words_.read(keys, layout.size));
    index_bytes = result.slots << (int{result.slots > 0xff} + int{result.slots > 0xffff} +
                                   int{result.slots > 0xffffffff});
  }
  result.entry_count =
      std::min(static_cast<uint64_t>(words_.read(keys, layout.entry_count)), result.slots);
  result.entries = keys + static_cast<uint64_t>(layout.indices.offset) + index_bytes;
  return result;
}

uint64_t ObjectReader::keys_size(Address keys) {
  const Keys table = read_keys(keys);
  return checked(keys, static_cast<uint64_t>(table.entries - keys) +
                           (usable_entries(table.slots) * table.entry_size));
}

// How many values an instance that shares these keys has room for.
uint64_t ObjectReader::shared_capacity(Address keys) {
  if (layout_.minor < 11) return usable_entries(read_keys(keys).slots) % (uint64_t{1} << 24);
  const Address used = keys + static_cast<uint64_t>(layout_.keys.entry_count.offset);
  return (words_.read(used) + words_.read(used - kWord)) % 256;  // and those still free
}

uint64_t ObjectReader::dict_table_size(Address dict) {
  const Address keys = words_.read(dict, layout_.dict.keys);
  const uint64_t values =
      words_.read(dict, layout_.dict.values) ? shared_capacity(keys) * kWord : 0;
  const bool is_only_user = words_.read(keys) == 1;
  return values + (is_only_user ? keys_size(keys) : 0);
}

AddressRange ObjectReader::buffer_of(Address object, const Shape& shape) {
  const Address after_size = layout_.object.size.in(as(object)) + kWord;
  Address start;
  uint64_t bytes = 0;
  if (shape.kind == Shape::Kind::kBytes) {
    start = layout_.bytes.data.in(as(object));
    bytes = item_count(object);
  } else if (shape.kind == Shape::Kind::kByteArray) {
    start = words_.pointer(after_size + kWord);
    bytes = words_.read(after_size);
  } else if (shape.kind == Shape::Kind::kArray) {
    // Its items, their capacity, and a description that has a type code and then their size.
    const Address description = words_.pointer(after_size + (2 * kWord));
    const auto size = words_.read<uint32_t>(description + 4);
    start = words_.pointer(after_size);
    bytes = words_.read(after_size + kWord) *
            (size > 0 && size <= 16 ? size : words_.read<uint32_t>(description + kWord) % 32);
  }
  return {start, start + checked(start, bytes)};
}

uint64_t ObjectReader::own_size(Address object, const Shape& shape) {
  using enum Shape::Kind;
  const Address body = object + layout_.object.header_size;
  switch (shape.kind) {
    case kStr:
      return str_size(object);
    case kInt: {
      const uint64_t digits = std::max<uint64_t>(digit_count(object), layout_.minor >= 11 ? 1 : 0);
      return shape.basic_size + checked(object, digits * shape.item_size);
    }
    case kByteArray:
    case kArray: {
      const AddressRange buffer = buffer_of(object, shape);
      // From 3.15 a bytearray's buffer is within a bytes object of its own.
      const bool has_header =
          shape.kind == kByteArray && layout_.minor >= 15 && buffer.end > buffer.start;
      return shape.basic_size + static_cast<uint64_t>(buffer.end - buffer.start) +
             (has_header ? static_cast<uint64_t>(layout_.bytes.data.offset) + 1 : 0);
    }
    case kStringIo:  // a buffer, the position, the length, and the capacity in code points
      return shape.basic_size + checked(words_.pointer(body), words_.read(body + (3 * kWord)) * 4);
    case kList: {
      const Address items = layout_.list.items.in(as(object));
      // While it is being sorted, its capacity is -1.
      return shape.basic_size + checked(words_.pointer(items), words_.read(items + kWord) * kWord);
    }
    case kSet: {
      const Address table = words_.read(object, layout_.set.table);
      const bool is_inside = AddressRange{object, object + shape.basic_size}.contains(table);
      const uint64_t slots = is_inside ? 0 : words_.read(object, layout_.set.mask) + 1;
      return shape.basic_size + checked(table, slots * 2 * kWord);
    }
    case kDeque: {
      const uint64_t end =
          (words_.read(body + (3 * kWord)) % 64) + (item_count(object) & INT32_MAX);
      return shape.basic_size + ((end + 63) / 64 * 66 * kWord);
    }
    case kDict:
      return shape.basic_size + dict_table_size(object);
    case kOrderedDict: {
      // After its first and last node comes a table of all nodes, and then its size.
      const Address table = object + layout_.dict.size + (2 * kWord);
      const uint64_t nodes = words_.read(object, layout_.dict.count) & INT32_MAX;
      return shape.basic_size + dict_table_size(object) + (nodes * 4 * kWord) +
             checked(words_.pointer(table), words_.read(table + kWord) * kWord);
    }
    case kType: {
      if (!(words_.read(object, layout_.type.flags) & layout_.type_flag.heap)) return 0;
      const Address keys = words_.read(object, layout_.type.shared_keys);
      return shape.basic_size + (keys ? keys_size(keys) : 0);
    }
    case kFrame:
    case kGenerator:
      return shape.basic_size + slots_size(object, shape);
    default:
      break;
  }
  if (shape.item_size == 0) return shape.basic_size;
  return shape.basic_size + checked(object, item_count(object) * shape.item_size);
}

ObjectReader::Size ObjectReader::size_of(Address object, const Shape& shape) {
  Size size{own_size(object, shape) + shape.prefix_size};
  if (!shape.shared_keys) return size;
  if (const Address values = read_managed(object, shape).values) {
    const uint64_t capacity = layout_.values.capacity ? words_.read(values, layout_.values.capacity)
                                                      : shared_capacity(shape.shared_keys);
    // A byte for each records their order.
    size.attributes = (capacity + 1 + ((capacity + 7) / kWord)) * kWord;
  }
  return size;
}

}  // namespace pyext::heap

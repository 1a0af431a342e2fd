// What objects refer to, but for frames and generators.

#include <algorithm>

#include "inspect/cpython/containers.h"
#include "inspect/heap/object_reader.h"
#include "support/log.h"

namespace pyext::heap {

void ObjectReader::link_if_object(Address candidate, const Link& how, LinkSink& sink) {
  if (shapes_.is_object(candidate)) sink.link(candidate, how);
}

void ObjectReader::scan(AddressRange range, LinkSink& sink) {
  constexpr int64_t kMostWords = 65'536;
  const int64_t count = std::clamp<int64_t>((range.end - range.start) / 8, 0, kMostWords);
  words_.for_each_item(range.start, static_cast<uint64_t>(count), kWord,
                       [&](uint64_t, Address at) { link_if_object(words_.pointer(at), {}, sink); });
}

void ObjectReader::read_sequence(Address items, uint64_t count, LinkSink& sink) {
  if (checked(items, count * kWord) / kWord != count) return;
  Link how{Link::Kind::kIndex};
  words_.for_each_item(items, count, kWord, [&](uint64_t index, Address at) {
    how.index = index;
    if (const Address item = words_.pointer(at)) sink.link(item, how);
  });
}

void ObjectReader::read_set(Address set, LinkSink& sink) {
  const Address table = words_.read(set, layout_.set.table);
  const uint64_t bytes = checked(table, (words_.read(set, layout_.set.mask) + 1) * 2 * kWord);
  const Link how;
  words_.for_each_item(table, bytes / (2 * kWord), 2 * kWord, [&](uint64_t, Address entry) {
    const Address key = words_.pointer(entry);
    // A hash of -1 marks a key that was removed.
    if (key && words_.read<int64_t>(entry + kWord) != -1) sink.link(key, how);
  });
}

// Its size, its first and last block, and the position in the first. A block has a link to the one
// before, 64 items, and a link to the next.
void ObjectReader::read_deque(Address deque, LinkSink& sink) {
  constexpr uint64_t kBlockLength = 64;
  const Address body = deque + layout_.object.header_size;
  const uint64_t size = words_.read(body);
  Address block = words_.pointer(body + kWord);
  const Address first = block;
  uint64_t position = words_.read(body + (3 * kWord)) % kBlockLength;
  Link how{Link::Kind::kIndex};
  for (; how.index < size; ++how.index, ++position) {
    if (position == kBlockLength) {
      const Address next = words_.pointer(block + ((kBlockLength + 1) * kWord));
      // With this check, damaged links can form no loop.
      if (next == first || words_.pointer(next) != block) return;
      block = next;
      position = 0;
    }
    if (const Address item = words_.pointer(block + ((position + 1) * kWord))) sink.link(item, how);
  }
}

// The length comes first in each kind. A set has it after the number of its used slots.
uint64_t ObjectReader::length_of(Address object, const Shape& shape) {
  const Address body = object + layout_.object.header_size;
  if (shape.kind == Shape::Kind::kSet) return words_.read(body + kWord);
  if (shape.kind != Shape::Kind::kSimpleQueue) return words_.read(body);
  return layout_.minor <= 12 ? 0 : words_.read(body + (5 * kWord));
}

void ObjectReader::read_queue(Address queue, LinkSink& sink) {
  constexpr size_t kMostItems = size_t{1} << 24;
  constexpr size_t kItemsAtOnce = 4096;
  const Address body = queue + layout_.object.header_size;
  // Up to 3.12 it has a lock, a flag and a list.
  if (layout_.minor <= 12) {
    link_if_object(words_.pointer(body + (2 * kWord)), {}, sink);
    return;
  }
  try {
    for (size_t first = 0; first < kMostItems; first += kItemsAtOnce) {
      const auto items = cpython::simple_queue_items(python_, as(queue), kItemsAtOnce, first);
      if (items.empty()) return;
      for (const Address item : items) link_if_object(item, {}, sink);
    }
  } catch (const ReadError& error) {
    log::failure("read a queue", error);
  }
}

void ObjectReader::read_values(Address keys, Address values, Link::Kind kind, LinkSink& sink) {
  const Keys table = read_keys(keys);
  const uint64_t capacity =
      layout_.values.capacity ? words_.read(values, layout_.values.capacity) : UINT16_MAX;
  const Address items = values + static_cast<uint64_t>(layout_.values.items.offset);
  Link how{kind};
  for (uint64_t i = 0; i < std::min(table.entry_count, capacity); ++i) {
    const Address value = words_.pointer(items + (i * kWord));
    if (!value) continue;
    how.object = words_.pointer(table.entries + ((i + 1) * table.entry_size) - (2 * kWord));
    sink.link(value, how);
  }
}

void ObjectReader::read_dict(Address dict, LinkSink& sink) {
  const Address keys = words_.read(dict, layout_.dict.keys);
  if (const Address values = words_.read(dict, layout_.dict.values)) {
    read_values(keys, values, Link::Kind::kKey, sink);
    return;
  }
  const Keys table = read_keys(keys);
  const Link to_key;
  Link to_value{Link::Kind::kKey};
  // An entry ends with its key and its value.
  const Address first = table.entries + table.entry_size - (2 * kWord);
  words_.for_each_item(first, table.entry_count, table.entry_size, [&](uint64_t, Address entry) {
    const Address value = words_.pointer(entry + kWord);
    to_value.object = words_.pointer(entry);
    if (!value || !to_value.object) return;
    sink.link(value, to_value);
    sink.link(to_value.object, to_key);
  });
}

// From 3.11 an instance keeps only an array of values, until something asks for its dict.
ObjectReader::Managed ObjectReader::read_managed(Address object, const Shape& shape) {
  const Address slot = words_.read(object, layout_.object.managed_dict);
  if (layout_.object.managed_values)
    return {slot, words_.read(object, layout_.object.managed_values)};
  if (slot.value() & 1) return {{}, slot + 1};
  if (slot || !shape.has_inline_values) return {slot, {}};
  const Address values = object + shape.basic_size;
  return {{}, words_.read(values, layout_.values.valid) ? values : Address()};
}

Address ObjectReader::dict_of(Address object, const Shape& shape) {
  if (shape.has_managed_dict) return read_managed(object, shape).dict;
  if (shape.dict_offset == 0) return {};
  const auto offset = static_cast<uint64_t>(shape.dict_offset);
  if (shape.dict_offset > 0) return words_.pointer(object + offset);
  // A subclass of tuple, int or bytes may keep its dict after its items.
  const uint64_t count = shape.kind == Shape::Kind::kInt ? digit_count(object) : item_count(object);
  const uint64_t size = shape.basic_size + (count * shape.item_size);
  return words_.pointer(object + ((size + kWord - 1) / kWord * kWord) + offset);
}

void ObjectReader::read_attributes(Address object, const Shape& shape, LinkSink& sink) {
  if (const Address values = shape.shared_keys ? read_managed(object, shape).values : Address()) {
    read_values(shape.shared_keys, values, Link::Kind::kAttribute, sink);
  } else if (const Address dict = dict_of(object, shape)) {
    sink.link(dict, {Link::Kind::kDict});
  }
}

// Around tp_mro are the bases, a cache and the subclasses. A heap type has its name and the names
// of its slots before its qualified name.
void ObjectReader::read_type(Address type, LinkSink& sink) {
  const Address mro = layout_.type.mro.in(as(type));
  scan({mro - kWord, mro + (3 * kWord)}, sink);
  link_if_object(words_.read(type, layout_.type.base), {}, sink);
  if (!(words_.read(type, layout_.type.flags) & layout_.type_flag.heap)) return;
  const Address name = layout_.type.qualified_name.in(as(type));
  scan({name - (2 * kWord), name + kWord}, sink);
}

void ObjectReader::read_items(Address object, const Shape& shape, LinkSink& sink) {
  using enum Shape::Kind;
  switch (shape.kind) {
    case kList:
      read_sequence(words_.read(object, layout_.list.items), item_count(object), sink);
      break;
    case kTuple:
      read_sequence(layout_.tuple.items.in(as(object)), item_count(object), sink);
      break;
    case kSet:
      read_set(object, sink);
      break;
    case kDeque:
      read_deque(object, sink);
      break;
    case kSimpleQueue:
      read_queue(object, sink);
      break;
    case kDict:
    case kOrderedDict:
      read_dict(object, sink);
      break;
    case kCell:
      link_if_object(words_.read(object, layout_.holder.cell), {Link::Kind::kCell}, sink);
      break;
    case kWeakReference:  // the callback, which follows the referent
      link_if_object(words_.pointer(object + layout_.object.header_size + kWord), {}, sink);
      break;
    case kType:
      read_type(object, sink);
      break;
    case kFrame:
    case kGenerator:
      read_frame_holder(object, shape, sink);
      break;
    case kOther:
      if (shape.item_size != kWord) break;
      scan({object + shape.basic_size, object + shape.basic_size + (item_count(object) * kWord)},
           sink);
      break;
    default:
      break;
  }
}

void ObjectReader::read_links(Address object, const Shape& shape, LinkSink& sink) {
  if (shape.has_managed_dict || shape.dict_offset != 0) read_attributes(object, shape, sink);
  for (const cpython::Type::Member& member : shape.members) {
    if (const Address value = words_.pointer(object + member.offset))
      sink.link(value, {.kind = Link::Kind::kMember, .text = member.name});
  }
  for (const uint32_t offset : shape.unknown_words)
    link_if_object(words_.pointer(object + offset), {}, sink);
  read_items(object, shape, sink);
}

}  // namespace pyext::heap

#include "packs/torch/distributed/recorder_ring.h"

#include <algorithm>
#include <cstring>

#include "support/interrupt.h"

namespace pyext::torch::distributed {
namespace {

constexpr size_t kLargestRing = size_t{1} << 22;
constexpr size_t kEntriesPerRead = 256;

// A field of an entry that has been copied.
template <class T>
T copied_field(std::span<const std::byte> entry, Field<c10d::Entry, T> field) {
  const auto offset = static_cast<size_t>(field.offset);
  if (!field || offset + sizeof(T) > entry.size())
    throw ReadError(Address(), "the layout of the Flight Recorder is damaged");
  T value{};
  std::memcpy(&value, &entry[offset], sizeof(T));
  return value;
}

}  // namespace

Ring::Ring(Memory& memory, const Layout& layout, Remote<c10d::Recorder> recorder)
    : memory_(memory), layout_(layout), recorder_(recorder), start_(read_header()) {}

Ring::Header Ring::read_header() const {
  const auto& fields = layout_.recorder;
  memory_.forget();
  // In this order: a writer that the lock does not show has already counted its entry, and the
  // vector holds each entry that has been counted.
  Header header;
  header.is_locked = memory_.read(recorder_, fields.mutex).lock != 0;
  memory_.forget();
  header.next_id = memory_.read(recorder_, fields.id);
  header.epoch = fields.epoch ? memory_.read(recorder_, fields.epoch) : 0;
  memory_.forget();
  header.entries = memory_.read(recorder_, fields.entries);
  header.capacity = memory_.read(recorder_, fields.capacity);
  memory_.forget();
  return header;
}

std::vector<RingSlot> Ring::slots() const {
  const auto& fields = layout_.entry;
  const uint64_t size = std::max<uint64_t>(fields.size, 1);
  const size_t count = start_.entries.size(size, std::min<uint64_t>(start_.capacity, kLargestRing));
  std::vector<RingSlot> found;
  std::vector<std::byte> copy;
  for (size_t first = 0; first < count; first += kEntriesPerRead) {
    check_interrupt();
    const Address start = start_.entries.begin + (first * size);
    copy.resize(std::min(kEntriesPerRead, count - first) * size);
    memory_.read(start, copy);
    for (size_t offset = 0; offset < copy.size(); offset += size) {
      const auto entry = std::span(copy).subspan(offset, size);
      const uint64_t id = copied_field(entry, fields.id);
      if (id >= start_.next_id ||
          (fields.epoch && copied_field(entry, fields.epoch) != start_.epoch))
        continue;
      found.push_back({.address = Remote<c10d::Entry>(start + offset),
                       .id = id,
                       .group_id = copied_field(entry, fields.group_id),
                       .sequence = copied_field(entry, fields.sequence),
                       .is_p2p = copied_field(entry, fields.is_p2p) != 0,
                       .is_retired = copied_field(entry, fields.retired) != 0,
                       .is_completed = copied_field(entry, fields.completed).present != 0,
                       .has_event = static_cast<bool>(copied_field(entry, fields.end_event))});
    }
  }
  std::ranges::sort(found, {}, &RingSlot::id);
  return found;
}

uint64_t Ring::first_intact_id() const {
  const Header now = read_header();
  if (now.epoch != start_.epoch || now.entries.begin != start_.entries.begin) return UINT64_MAX;
  // A vector that is full, and shorter than the ring, may be moving its entries out.
  const bool may_grow = now.entries.end == now.entries.capacity &&
                        static_cast<uint64_t>(now.entries.end - now.entries.begin) <
                            now.capacity * layout_.entry.size;
  if (now.is_locked && may_grow) return UINT64_MAX;
  const uint64_t begun = now.next_id + (now.is_locked ? 1 : 0);
  return begun - std::min(begun, now.capacity);
}

}  // namespace pyext::torch::distributed

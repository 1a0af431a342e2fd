#include "inspect/heap/collector.h"

#include <algorithm>

#include "inspect/cpython/objects.h"

namespace pyext::heap {
namespace {

// mimalloc takes memory in aligned segments, and gives it out in slices.
constexpr uint64_t kSegmentSize = uint64_t{32} << 20;
constexpr uint64_t kSliceSize = uint64_t{64} << 10;

}  // namespace

Collector::Collector(const cpython::Python& python, const cpython::Runtime& runtime,
                     WordCache& words, Shapes& shapes)
    : layout_(python.layout), words_(words), shapes_(shapes), header_size_(layout_.gc.header_size) {
  if (layout_.free_threaded) return;
  for (const cpython::Interpreter& interpreter : runtime.interpreters) {
    const auto gc = layout_.interpreter.gc ? layout_.interpreter.gc.in(interpreter.address)
                                           : layout_.runtime.gc.in(python.runtime);
    if (layout_.gc.generations) {
      for (uint64_t i = 0; i < 3; ++i)
        heads_.push_back(layout_.gc.generations.in(gc) + (i * layout_.gc.generation_size));
      heads_.push_back(layout_.gc.frozen.in(gc));
      continue;
    }
    // In 3.7 the size of the header depends on the patch release and on the build.
    for (Address at = gc; at < layout_.gc.collecting.in(gc); at = at + kWord) {
      if (is_in_a_list(at)) heads_.push_back(at);
    }
    const Address modules = words_.read(interpreter.address, layout_.interpreter.modules);
    header_size_ = is_in_a_list(modules - (3 * kWord)) ? 3 * kWord : 4 * kWord;
  }
  std::ranges::sort(heads_);
  if (!heads_.empty()) around_heads_ = {heads_.front(), heads_.back() + 1};
}

bool Collector::is_in_a_list(Address node) {
  return words_.pointer(words_.pointer(node) + kWord) == node;
}

bool Collector::is_tracked(Address object, const Shape& shape) {
  if (!can_be_tracked(object, shape)) return false;
  if (layout_.free_threaded)  // ob_gc_bits
    return words_.read<uint8_t>(layout_.object.own_references.in(cpython::Object(object)) - 1) & 1;
  constexpr int64_t kUntracked = -2;
  if (layout_.minor == 7)
    return words_.read<int64_t>(object - header_size_ + (2 * kWord)) >> 1 != kUntracked;
  return words_.read(object - header_size_) != 0;
}

// The low bits of a link are flags.
Address Collector::object_after(Address node) {
  const Address next = cpython::untagged(words_.pointer(node));
  if (around_heads_.contains(next) && std::ranges::binary_search(heads_, next)) return {};
  return next + header_size_;
}

Address Collector::successor(Address object) {
  if (!layout_.free_threaded) return object_after(object - header_size_);
  const uint64_t segment = object.value() / kSegmentSize;
  if (std::exchange(last_segment_, segment) != segment) segments_.insert(segment);
  return {};
}

// A segment's header has its size among its first words.
bool Collector::is_segment(uint64_t number) {
  for (uint64_t i = 0; i < 16; ++i) {
    if (words_.read(Address((number * kSegmentSize) + (i * kWord))) == kSegmentSize) return true;
  }
  return false;
}

// An object is untracked before it is freed, so a tracked one is alive.
void Collector::search_segment(uint64_t number, const std::function<void(Address)>& found) {
  constexpr uint64_t kAlignment = 16;
  constexpr uint64_t kPageWords = WordCache::kPageSize / kWord;
  for (uint64_t offset = 0; offset < kSegmentSize; offset += kSliceSize) {
    const Address slice((number * kSegmentSize) + offset);
    // Slices fill from their start, and most of a thread's segment is never used.
    uint64_t content = 0;
    words_.for_each_item(slice, kPageWords, kWord,
                         [&](uint64_t, Address at) { content |= words_.read(at); });
    if (content == 0) continue;
    words_.for_each_item(slice, kSliceSize / kAlignment, kAlignment, [&](uint64_t, Address at) {
      const Address bits = layout_.object.own_references.in(cpython::Object(at)) - 1;
      if (!(words_.read<uint8_t>(bits) & 1) || !shapes_.is_object(at)) return;
      if (is_tracked(at, *shapes_.of(at))) found(at);
    });
  }
}

void Collector::find_others(const std::function<void(Address)>& found) {
  for (const Address head : heads_) {
    if (const Address first = object_after(head)) found(first);
  }
  // Segments are cut from arenas of 1 GiB or more.
  constexpr uint64_t kNeighbours = 32;
  std::vector<uint64_t> waiting(segments_.begin(), segments_.end());
  std::set<uint64_t> tried = segments_;
  while (!waiting.empty()) {
    const uint64_t number = waiting.back();
    waiting.pop_back();
    if (!is_segment(number)) continue;
    search_segment(number, found);
    for (uint64_t other = number - std::min(number, kNeighbours); other <= number + kNeighbours;
         ++other) {
      if (tried.insert(other).second) waiting.push_back(other);
    }
  }
}

}  // namespace pyext::heap

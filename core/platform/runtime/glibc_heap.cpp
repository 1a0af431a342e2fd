#include "platform/runtime/glibc_heap.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace pyext::glibc {
namespace {

constexpr uint64_t kPreviousInUse = 1;
constexpr uint64_t kOwnMapping = 2;
constexpr uint64_t kHeaderFlags = 7;
constexpr uint64_t kBlockAlignment = 16;

}  // namespace

std::optional<Address> next_block(Memory& memory, Address block, uint64_t size) {
  constexpr uint64_t kMostPadding = 96;  // also for what an aligned allocation cannot give back
  const uint64_t header = memory.try_read<uint64_t>(block - kWord).value_or(0);
  const uint64_t length = header & ~kHeaderFlags;
  if (block.value() % kBlockAlignment != 0 || length % kBlockAlignment != 0 ||
      (header & kOwnMapping) != 0 || length < size + kWord || length - size > kMostPadding)
    return std::nullopt;
  return block + length;
}

bool has_sound_header(Memory& memory, Address block) {
  const uint64_t header = memory.try_read<uint64_t>(block - kWord).value_or(0);
  const uint64_t length = header & ~kHeaderFlags;
  // A header with no size ends a full heap of a thread's arena.
  if (header == kPreviousInUse && block.value() % 4096 == 0) return true;
  return (header & (kPreviousInUse | kOwnMapping)) == kPreviousInUse && length != 0 &&
         length % kBlockAlignment == 0 &&
         memory.try_read<char>(block + length - kBlockAlignment - 1).has_value();
}

// Such a heap is aligned to its largest size. It starts with a pointer to its arena, one to the
// previous heap, and its size.
std::optional<AddressRange> arena_heap_around(Memory& memory, Address address) {
  constexpr uint64_t kLargestHeap = 64 << 20;
  const Address start(address.value() / kLargestHeap * kLargestHeap);
  const auto header = memory.try_read<std::array<uint64_t, 3>>(start);
  if (!header) return std::nullopt;
  const auto [arena, previous, size] = *header;
  if (arena % kLargestHeap >= 4096 || size > kLargestHeap || address >= start + size)
    return std::nullopt;
  return AddressRange{start, start + size};
}

HeapComplaint heap_complaint(std::string_view abort_message) {
  const auto has_any = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](auto part) { return contains(abort_message, part); });
  };
  if (has_any({"double free detected", "corruption (fasttop)", "corruption (top)",
               "corruption (!prev)"}))
    return HeapComplaint::kDoubleFree;
  if (has_any({"(): invalid pointer", "free(): invalid size", "corruption (out)"}))
    return HeapComplaint::kBadPointer;
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"malloc(): ", "free(): ", "realloc(): ", "malloc_consolidate(): ", "corrupted ",
       "invalid fastbin entry", "tcache_thread_shutdown(): "});
  return starts_with_any(abort_message, kStarts) || has_any({"malloc.c:", "malloc assertion"})
             ? HeapComplaint::kDamage
             : HeapComplaint::kNone;
}

bool is_allocator_function(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"malloc", "free", "cfree", "calloc", "realloc", "memalign", "posix_memalign",
       "aligned_alloc", "_int_malloc", "_int_free"});
  if (name.starts_with("__libc_")) name.remove_prefix(std::string_view("__libc_").size());
  return std::ranges::count(kNames, name) > 0;
}

}  // namespace pyext::glibc

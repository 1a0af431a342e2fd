#include "inspect/diagnose/crashes/heap_damage.h"

#include <algorithm>

#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/diagnose/crashes/variables.h"
#include "platform/runtime/glibc_heap.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr std::string_view kOnlyNoticed = "The stack shows only where the damage was noticed.";
constexpr std::string_view kFindTheWrite =
    "To stop at the write itself, build the native code with -fsanitize=address, or use valgrind.";

// Python's own allocator serves blocks up to this size, and puts no headers between them.
constexpr int64_t kLargestSmallBlock = 512;

// The block that follows the buffer's own, if its header is not what it should be.
std::optional<Address> overwritten_block_after(Memory& memory, const Buffer& buffer) {
  constexpr int64_t kLargestObjectHeader = 128;
  const auto [start, end] = buffer.range;
  const bool is_in_object = buffer.object < start && start - buffer.object <= kLargestObjectHeader;
  const Address block = is_in_object ? Address(buffer.object) : start;
  if (buffer.is_slice || (!buffer.is_array && end - block <= kLargestSmallBlock))
    return std::nullopt;
  const auto next = glibc::next_block(memory, block, static_cast<uint64_t>(end - block));
  if (!buffer.device.empty() || !next || !memory.try_read<Address>(*next - kWord) ||
      glibc::has_sound_header(memory, *next))
    return std::nullopt;
  return next;
}

// Where the wild pointer that the thread used lies just past the end of a small buffer.
std::optional<Address> wild_pointer_after(const Incident& incident, const Buffer& buffer) {
  const auto [start, end] = buffer.range;
  if (buffer.is_immutable || buffer.is_slice || end - start > kLargestSmallBlock)
    return std::nullopt;
  const Address first((end.value() + kWord - 1) & ~(kWord - 1));
  for (Address at = first; at - first < kLargestSmallBlock; at = at + kWord) {
    const auto word = incident.memory().try_read<Address>(at);
    if (word == incident.base) return at;
    // What an overrun has written is data all the way, with no pointer left in between.
    if (!word || incident.memory().try_read<char>(*word)) break;
  }
  return std::nullopt;
}

Finding damage_without_suspect(const Incident& incident) {
  Finding found = incident.finding(
      "heap_damage",
      "The heap was damaged earlier, as by a write past the end of a block or into a freed one.",
      std::string(kFindTheWrite));
  found.evidence.emplace_back(kOnlyNoticed);
  return found;
}

bool blame(const Incident& incident, const NamedBuffer& suspect, std::string evidence,
           std::vector<Finding>& findings) {
  Finding found = incident.finding(
      "heap_damage",
      fmt::format("The heap was damaged earlier, by a write past the end of {}.", suspect.text()),
      fmt::format("Check the native code that was given that buffer. {}", kFindTheWrite));
  found.evidence = {std::move(evidence), std::string(kOnlyNoticed)};
  suspect.name.add_facts(found);
  found.is_guess = true;
  return put_first(std::move(found), findings);
}

// Python's allocator cuts blocks of one size from a pool. The pool's second word points to its
// first free block, and that block's first word to the next one.
bool explain_damaged_pool(const Incident& incident, std::vector<Finding>& findings) {
  constexpr uint64_t kSmallestPool = 4 << 10;
  constexpr uint64_t kLargestPool = 16 << 10;  // from Python 3.10
  const std::vector<Address> values = incident.register_values();
  const auto pool = std::ranges::find_if(values, [&](Address value) {
    return value.value() % kSmallestPool == 0 &&
           incident.memory().try_read<Address>(value + kWord) == incident.base;
  });
  if (pool == values.end()) return false;
  const AddressRange range{
      *pool, *pool + (incident.python()->layout.minor < 10 ? kSmallestPool : kLargestPool)};
  const std::string evidence =
      fmt::format("A list of free blocks in Python's allocator has been overwritten with {}.",
                  hex(incident.base));
  const auto suspects = find_buffers(incident, [&](const Buffer& buffer) {
    return !buffer.is_immutable && range.contains(buffer.range.start);
  });
  if (suspects.size() == 1) return blame(incident, suspects.front(), evidence, findings);
  Finding found = damage_without_suspect(incident);
  found.evidence.insert(found.evidence.begin(), evidence);
  return put_first(std::move(found), findings);
}

bool explain_overwritten_neighbour(const Incident& incident, std::vector<Finding>& findings) {
  if (!incident.python() || !incident.base || incident.used_null() ||
      !is_interpreter_frame(incident.frames.front()))
    return false;
  const auto suspects = find_buffers(incident, [&](const Buffer& buffer) {
    return wild_pointer_after(incident, buffer).has_value();
  });
  if (suspects.empty()) return explain_damaged_pool(incident, findings);
  // Each buffer that the overrun has crossed is a suspect too, and the lowest is where it began.
  const NamedBuffer& suspect =
      *std::ranges::min_element(suspects, {}, [](const Buffer& each) { return each.range.start; });
  const Address at = wild_pointer_after(incident, suspect).value_or(Address());
  return blame(incident, suspect,
               fmt::format("The wild pointer that Python used, {}, lies {} past that end.",
                           hex(incident.base),
                           at == suspect.range.end
                               ? "just"
                               : count_of(static_cast<uint64_t>(at - suspect.range.end), "byte")),
               findings);
}

}  // namespace

bool is_in_allocator(const Incident& incident) {
  const auto end = std::ranges::find_if_not(incident.frames, is_runtime_frame);
  return std::any_of(incident.frames.begin(), end, [](const Frame& frame) {
    return glibc::is_allocator_function(frame.site->function);
  });
}

bool explain_overwritten_block(const Incident& incident, std::vector<Finding>& findings) {
  if ((!incident.address && !is_in_allocator(incident)) || find_kind(findings, "stack_overflow"))
    return false;
  Memory& memory = incident.memory();
  const auto suspects = find_buffers(incident, [&](const Buffer& buffer) {
    return overwritten_block_after(memory, buffer).has_value();
  });
  if (suspects.empty()) return explain_overwritten_neighbour(incident, findings);
  const Address block = overwritten_block_after(memory, suspects.front()).value_or(Address());
  return blame(incident, suspects.front(),
               fmt::format("The header of the next block, at {}, has been overwritten with {}.",
                           hex(block), hex(memory.read<Address>(block - kWord))),
               findings);
}

bool explain_heap_damage(const Incident& incident, std::vector<Finding>& findings) {
  if (!is_in_allocator(incident) || find_kind(findings, "stack_overflow")) return false;
  // free() and realloc() also fault on a bad argument. malloc() has none that could be bad.
  const auto outermost = std::ranges::find_if_not(incident.frames, is_runtime_frame) - 1;
  const std::string& function = outermost->site->function;
  const bool is_damage =
      incident.fault ? incident.address && !function.ends_with("free") &&
                           !function.ends_with("realloc") && function != "posix_memalign"
                     : glibc::heap_complaint(incident.stop.process().c_runtime().abort_message()) ==
                           glibc::HeapComplaint::kDamage;
  return is_damage && put_first(damage_without_suspect(incident), findings);
}

}  // namespace pyext::diagnose

#include "inspect/diagnose/crashes/buffer_fault.h"

#include <algorithm>
#include <csignal>
#include <unordered_set>

#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/diagnose/crashes/variables.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr std::string_view kCheckTheLength =
    "Check the length, index, element type and strides that the native code works with.";

// How well the evidence ties a buffer to a fault outside it. Later ones are stronger.
enum class Tie : uint8_t {
  kNone,
  kReachable,  // a loop could have run from there to the fault
  kInUse,      // the native code has a pointer to it, and could have run from there to the fault
  kAdjacent,   // the fault is in the next page
  kInUseAndAdjacent,
  kIndexed  // the instruction adds an offset to a pointer into it
};

class BufferExplainer {
 public:
  BufferExplainer(const Incident& incident, Address address)
      : incident_(incident),
        memory_(incident.memory()),
        address_(address),
        ran_off_(incident.ran_off_memory()) {
    const std::vector<Address> words = incident.words(incident.native_depth());
    words_.insert(words.begin(), words.end());
  }

  bool explain(std::vector<Finding>& findings) {
    const auto buffers = find_buffers(incident_, [&](const Buffer& buffer) {
      return buffer.range.contains(address_) || tie_of(buffer) != Tie::kNone;
    });
    const auto inside = std::ranges::find_if(
        buffers, [&](const Buffer& buffer) { return buffer.range.contains(address_); });
    Finding* bus_error = find_kind(findings, "bus_error");
    if (bus_error && inside != buffers.end()) {
      bus_error->evidence.push_back(fmt::format("That is {}.", position_in(*inside)));
      inside->name.add_facts(*bus_error);
      return true;
    }
    if (inside != buffers.end()) return put_first(within(*inside), findings);
    if (buffers.empty()) return false;
    const auto best = std::ranges::min_element(buffers, {}, [&](const Buffer& buffer) {
      return std::pair(-static_cast<int>(tie_of(buffer)), distance_to(buffer));
    });
    if (bus_error && tie_of(*best) < Tie::kAdjacent) return false;
    // The loop has crossed all of them, and may have begun in any.
    const auto ends_elsewhere = [&](const Buffer& other) {
      return other.range.end != best->range.end;
    };
    if (tie_of(*best) == Tie::kReachable && std::ranges::any_of(buffers, ends_elsewhere))
      return false;
    return put_first(outside(*best), findings);
  }

 private:
  bool is_readable(Address address) const { return memory_.try_read<char>(address).has_value(); }

  uint64_t distance_to(const Buffer& buffer) const {
    return static_cast<uint64_t>(address_ < buffer.range.start ? buffer.range.start - address_
                                                               : address_ - buffer.range.end);
  }

  // Whether a loop could have gone from `edge` to the fault. It samples the pages in between.
  bool leads_to_fault(Address edge) const {
    constexpr int64_t kSamples = 64;
    const int64_t step = (address_ - edge) / kSamples;
    for (int64_t i = 0; i < kSamples; ++i) {
      const Address sample = edge + static_cast<uint64_t>(step * i);
      if (sample.value() / kPageBytes != address_.value() / kPageBytes && !is_readable(sample))
        return false;
    }
    return true;
  }

  Tie tie_of(const Buffer& buffer) const {
    if (!buffer.device.empty()) return Tie::kNone;
    const AddressRange& range = buffer.range;
    const bool is_past = address_ >= range.end;
    const Address edge = is_past ? range.end - 1 : range.start;
    if (range.contains(incident_.base) && is_readable(incident_.base)) return Tie::kIndexed;
    const bool in_use = words_.contains(range.start) || words_.contains(buffer.object);
    // Of the small objects at the end of a heap, any may be the last.
    const bool is_large = range.end >= range.start + kPageBytes;
    if (distance_to(buffer) < 2 * kPageBytes && (in_use || is_large) && is_readable(edge))
      return in_use ? Tie::kInUseAndAdjacent : Tie::kAdjacent;
    if (!in_use)
      return is_past && is_large && ran_off_ && leads_to_fault(edge) ? Tie::kReachable : Tie::kNone;
    // A loop faults as it enters the first page that it may not use.
    constexpr uint64_t kLongestStep = 512;
    const uint64_t in_page = address_.value() % kPageBytes;
    const bool enters_page = (is_past ? in_page : kPageBytes - in_page) <= kLongestStep;
    const bool is_near = distance_to(buffer) <= 16 * static_cast<uint64_t>(range.end - range.start);
    return (is_near && is_large) || (enters_page && leads_to_fault(edge)) ? Tie::kInUse
                                                                          : Tie::kNone;
  }

  std::string position_in(const NamedBuffer& buffer) const {
    return fmt::format("byte {} of {}",
                       with_commas(static_cast<uint64_t>(address_ - buffer.range.start)),
                       buffer.text());
  }

  Finding finding(std::string kind, std::string_view title, const NamedBuffer& buffer,
                  const std::string& what, std::string remedy) const {
    const Frame* code = responsible_frame(incident_.frames);
    Finding found = incident_.finding(
        std::move(kind),
        fmt::format("{}: {} used {}.", title, code ? name_of_code(*code) : "Python", what),
        std::move(remedy));
    if (code) add_code_facts(*code, found);
    buffer.name.add_facts(found);
    found.facts["address"] = address_;
    found.facts["offset"] = address_ - buffer.range.start;
    found.facts["size"] = buffer.range.end - buffer.range.start;
    return found;
  }

  Finding within(const NamedBuffer& buffer) const {
    const std::string position = position_in(buffer);
    if (!buffer.device.empty()) {
      return finding("unmapped_buffer", "A device's memory was used on the host", buffer,
                     fmt::format("{}, which is on {}", position, buffer.device),
                     "Copy the data to the host first.");
    }
    // A library may have been loaded where the buffer was.
    const Library* file = incident_.stop.process().libraries().at(address_);
    const bool is_reused = file && file->is_loaded();
    const bool is_protected = incident_.fault && incident_.fault->code == SEGV_ACCERR;
    if ((is_protected || is_readable(address_)) && !is_reused) {
      return finding("read_only_buffer", "A buffer is read-only or protected", buffer, position,
                     "Map the memory for writing, or pass a copy.");
    }
    const bool starts_in_library = file && file->range().contains(buffer.range.start);
    if (is_readable(buffer.range.start) && !starts_in_library &&
        leads_to_fault(buffer.range.start)) {
      Finding found = finding("buffer_overrun", "A buffer is larger than its memory", buffer,
                              position + ", which is past the end of that memory",
                              "Check the shape, strides or length that the object was made with.");
      found.is_guess = true;
      return found;
    }
    return finding("unmapped_buffer", "A buffer's memory is gone", buffer,
                   position + ", which is no longer mapped",
                   "Its owner was closed or freed, as an mmap or a SharedMemory is when the last "
                   "reference goes. Keep the owner for as long as the buffer, or copy the data.");
  }

  Finding outside(const NamedBuffer& buffer) const {
    const uint64_t distance = distance_to(buffer);
    Finding found = finding(
        "buffer_overrun", "A buffer overrun", buffer,
        fmt::format("memory {} {} of {}", distance == 0 ? "just" : count_of(distance, "byte"),
                    address_ < buffer.range.start ? "before the start" : "past the end",
                    buffer.text()),
        std::string(kCheckTheLength));
    found.is_guess = tie_of(buffer) < Tie::kInUseAndAdjacent;
    return found;
  }

  const Incident& incident_;
  Memory& memory_;
  Address address_;
  bool ran_off_;
  std::unordered_set<Address> words_;
};

}  // namespace

bool explain_buffer_fault(const Incident& incident, std::vector<Finding>& findings) {
  if (!incident.address || incident.used_null() || *incident.address == incident.registers.pc() ||
      find_kind(findings, "stack_overflow"))
    return false;
  return BufferExplainer(incident, *incident.address).explain(findings);
}

bool explain_runaway_loop(const Incident& incident, std::vector<Finding>& findings) {
  const Frame* code = responsible_frame(incident.frames);
  if (!code || !incident.ran_off_memory() || !find_kind(findings, "wild_pointer")) return false;
  Finding found = incident.finding(
      "buffer_overrun",
      fmt::format("A buffer overrun: {} ran off the end of mapped memory.", name_of_code(*code)),
      std::string(kCheckTheLength));
  found.evidence.emplace_back("pyext cannot tell in which buffer it began.");
  found.is_guess = true;
  add_code_facts(*code, found);
  return put_first(std::move(found), findings);
}

}  // namespace pyext::diagnose

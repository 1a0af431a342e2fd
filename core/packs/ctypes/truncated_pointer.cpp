#include "packs/ctypes/truncated_pointer.h"

#include <algorithm>
#include <set>

#include "inspect/cpython/objects.h"
#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/diagnose/crashes/variables.h"

namespace pyext::ctypes {
namespace {

using diagnose::Incident;
using diagnose::VariableName;

constexpr unsigned kHalf = 32;

uint32_t low_half(uint64_t value) {
  return static_cast<uint32_t>(value);
}

// Whether an int that is widened to a pointer can have this value.
bool fits_in_int(uint64_t value) {
  return value >> kHalf == 0 || value >> (kHalf - 1) == UINT64_MAX >> (kHalf - 1);
}

// Whether the fault can be at a field or an element of what `pointer` points to.
bool leads_to(uint64_t pointer, Address fault) {
  constexpr uint32_t kBefore = 16;  // free() reads the header
  constexpr uint32_t kAfter = 4096;
  return low_half(fault.value()) - low_half(pointer) + kBefore < kBefore + kAfter;
}

// As a C long would hold it. Nothing for other objects and larger numbers.
std::optional<uint64_t> value_of_int(cpython::Types& types, cpython::Object object) {
  constexpr size_t kMostDigits = 2;
  if (!types.of(object).derives_from("int")) return std::nullopt;
  const cpython::Python& python = types.python();
  const cpython::Integer integer = cpython::read_integer(python, object, kMostDigits);
  if (integer.digit_count > kMostDigits) return std::nullopt;
  uint64_t value = 0;
  for (size_t i = 0; i < integer.digits.size(); ++i)
    value |= uint64_t{integer.digits[i]} << (i * python.layout.integer.digit_bits);
  return integer.negative ? -value : value;
}

// A mapped address with the same low half, near the heap, the libraries or the stack.
std::optional<Address> mapped_twin(const Incident& incident, Address cut) {
  constexpr uint64_t kReach = 16;  // in steps of 4 GiB
  std::set<uint64_t> anchors{incident.registers.sp().value() >> kHalf};
  for (const Library& library : incident.stop.process().libraries().all())
    anchors.insert(library.range().start.value() >> kHalf);
  for (uint64_t distance = 0; distance <= kReach; ++distance) {
    for (const uint64_t anchor : anchors) {
      for (const uint64_t high : {anchor - distance, anchor + distance}) {
        const Address twin((high << kHalf) | low_half(cut.value()));
        if (!fits_in_int(twin.value()) && incident.memory().try_read<char>(twin)) return twin;
      }
    }
  }
  return std::nullopt;
}

struct IntVariables {
  std::optional<VariableName> whole;  // holds the pointer before it was cut
  uint64_t pointer = 0;
  std::optional<VariableName> cut;
};

IntVariables find_int_variables(const Incident& incident, Address fault) {
  IntVariables found;
  diagnose::for_each_variable(incident, [&](cpython::Object object, const auto& name) {
    const auto value = value_of_int(incident.stop.values().types(), object);
    if (!value || !leads_to(*value, fault)) return;
    if (fits_in_int(*value)) {
      if (!found.cut) found.cut = name();
    } else if (!found.whole && incident.memory().try_read<char>(Address(*value))) {
      found.whole = name();
      found.pointer = *value;
    }
  });
  return found;
}

}  // namespace

bool is_in_call(const Incident& incident) {
  return std::ranges::any_of(incident.frames.first(incident.native_depth()),
                             [](const Frame& frame) { return frame.site->glue == "ctypes"; });
}

bool explain_truncated_pointer(const Incident& incident, std::vector<Finding>& findings) {
  if (!incident.is_segfault() || !incident.address || incident.used_null()) return false;
  const Address fault = *incident.address;
  constexpr uint64_t kErrorCodes = 1 << 16;  // such as (void*)-1
  if (!fits_in_int(fault.value()) || -fault.value() < kErrorCodes ||
      diagnose::find_kind(findings, "stack_overflow") || incident.memory().try_read<char>(fault))
    return false;
  const bool in_call = is_in_call(incident);
  const IntVariables variables = find_int_variables(incident, fault);
  // In a process with gigabytes of memory, any address has a twin.
  constexpr uint64_t kUnrelated = 1 << 30;
  const auto twin = mapped_twin(incident, Address(fault.value() ^ kUnrelated))
                        ? std::nullopt
                        : mapped_twin(incident, fault);
  const bool is_extended = fault.value() >> kHalf != 0;
  // Chance gives a twin to about one address in some hundreds. A round one is more likely made up.
  const bool is_round = fault.value() % 4096 <= 64;
  const bool is_certain = in_call && (variables.whole || (twin && (variables.cut || is_extended)));
  // Outside ctypes, a small number in a variable may well be an index.
  const bool is_likely =
      in_call ? is_extended || (twin && !is_round) : is_extended && twin && variables.cut;
  if (!is_certain && !is_likely) return false;

  const Frame* code = diagnose::responsible_frame(incident.frames);
  Finding found = incident.finding(
      "truncated_pointer",
      fmt::format("A pointer was cut to 32 bits: {} used address {}.",
                  code ? diagnose::name_of_code(*code) : "Python", hex(fault)),
      "ctypes takes results and integer arguments for C ints. Set restype = ctypes.c_void_p on the "
      "function that returns the pointer, and argtypes on each that takes it.");
  if (variables.whole) {
    found.evidence.push_back(
        fmt::format("{} holds the whole pointer, {}, so the call lacks argtypes.",
                    variables.whole->text(), hex(Address(variables.pointer))));
    variables.whole->add_facts(found);
    found.facts["pointer"] = Address(variables.pointer);
    found.remedy =
        "ctypes passes an integer as a C int. Set argtypes on the function, or wrap the value in "
        "ctypes.c_void_p.";
  } else if (twin) {
    found.evidence.push_back(
        fmt::format("With its upper half it is {}, which is mapped.", hex(*twin)));
    found.facts["pointer"] = *twin;
  }
  if (variables.cut && !variables.whole) {
    found.evidence.push_back(
        fmt::format("{} holds the cut value, so the function that returned it lacks a restype.",
                    variables.cut->text()));
    variables.cut->add_facts(found);
  }
  if (code) diagnose::add_code_facts(*code, found);
  found.facts["address"] = fault;
  found.is_guess = !is_certain;
  std::erase_if(findings, [](const Finding& each) {
    return each.kind == "unmapped_buffer" || (each.is_guess && each.kind != "heap_damage");
  });
  return diagnose::put_first(std::move(found), findings);
}

}  // namespace pyext::ctypes

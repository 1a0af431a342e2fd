#include "packs/ctypes/dangling_pointer.h"

#include "inspect/cpython/objects.h"
#include "inspect/diagnose/crashes/variables.h"
#include "inspect/diagnose/ending.h"
#include "platform/runtime/glibc_heap.h"

namespace pyext::ctypes {
namespace {

// Null for any other object. A ctypes object starts with the address of its C value.
Address target_of_pointer(cpython::Types& types, cpython::Object object) {
  const cpython::Type& type = types.of(object);
  if (!type.derives_from("_ctypes._Pointer") && type.name != "c_void_p" && type.name != "c_char_p")
    return {};
  return types.python().memory.read<Address>(cpython::read_body<Address>(types.python(), object));
}

}  // namespace

bool explain_dangling_pointer(const diagnose::Incident& incident, std::vector<Finding>& findings) {
  constexpr int64_t kReach = 4096;
  constexpr uint64_t kLowestMapping = uint64_t{1} << 32;  // a lower pointer was made up, or cut
  if (!incident.is_segfault() || !incident.address || diagnose::has_cause(findings)) return false;
  const Address fault = *incident.address;
  std::optional<diagnose::VariableName> name;
  Address target;
  diagnose::for_each_variable(incident, [&](cpython::Object object, const auto& name_it) {
    const Address each =
        name ? Address() : target_of_pointer(incident.stop.values().types(), object);
    const bool leads_to_fault = each == incident.base || (each <= fault && fault - each < kReach);
    if (each.value() < kLowestMapping || !leads_to_fault || incident.memory().try_read<char>(each))
      return;
    name = name_it();
    target = each;
  });
  if (!name) return false;
  Finding found = incident.finding(
      "unmapped_buffer",
      fmt::format("A pointer's memory is gone: {} points to {}, which is not mapped.", name->text(),
                  hex(target)),
      "A pointer that is made from an address does not keep the owner of the memory alive. Keep "
      "the array or buffer in a variable for as long as the pointer is used.");
  found.is_guess = !glibc::may_have_own_mapping(target);
  if (!found.is_guess)
    found.evidence.emplace_back("That is where a large block of malloc() starts. It was freed.");
  name->add_facts(found);
  found.facts["address"] = fault;
  std::erase_if(findings, [](const Finding& each) { return each.is_guess; });
  return diagnose::put_first(std::move(found), findings);
}

}  // namespace pyext::ctypes

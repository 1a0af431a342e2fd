#include "control/import_detours.h"

#include <algorithm>

#include "control/stub.h"
#include "control/stub_code.h"
#include "inspect/symbols/imports.h"
#include "inspect/symbols/loader.h"
#include "support/text.h"

namespace pyext::control {
namespace {

void write_pointer(Address slot, Address value, Host& host) {
  Transaction change = begin_change(host);
  change.write(slot, bytes_of(value));
  change.commit();
}

}  // namespace

void ImportDetours::place(Host& host) {
  Library& interpreter = *host.stop().installation().library;
  std::vector<Detour> detours;
  std::string code;
  for (const std::string_view symbol : symbols_) {
    const Address function = interpreter_function(interpreter, symbol);
    detours.push_back({symbol, function, Address(code.size())});
    code += jump_code(function);
  }
  Transaction change = begin_change(host);
  const Address start = place_beside_stub(host.stop().process(), interpreter, code, change);
  change.commit();
  for (Detour& each : detours) each.code = start + each.code.value();
  detours_ = std::move(detours);
}

std::vector<ImportDetours::Slot> ImportDetours::slots_of(Library& library) const {
  std::vector<Slot> slots;
  // The standard library's modules count as part of the interpreter.
  if (library.is_c_runtime() || contains(library.path(), "/lib-dynload/") || !library.binary())
    return slots;
  for (const ImportSlot& each : import_slots(library.binary()->elf(), symbols_))
    slots.push_back({library.load_address(each.address), each.symbol});
  return slots;
}

// A slot that the loader binds at its first use points into its own library until then. Any other
// value means that the loader has yet to relocate the library, or that another tool has the slot.
void ImportDetours::change(Slot& slot, const Library& library, Host& host) const {
  const Detour& detour = detours_.at(slot.detour);
  const auto present = host.stop().process().memory().try_read<Address>(slot.address);
  if (present && (*present == detour.function || library.range().contains(*present))) {
    write_pointer(slot.address, detour.code, host);
    slot.is_changed = true;
  }
  slot.is_changed = slot.is_changed || present == detour.code;
}

void ImportDetours::update(Host& host) {
  Process& process = host.stop().process();
  const LinkMap map = read_link_map(process);
  if (!map.settled) return;
  if (detours_.empty()) place(host);
  auto before = std::exchange(slots_, {});
  for (const LinkEntry& entry : map.entries) {
    Library* library = process.libraries().at(entry.dynamic);
    if (!library) continue;
    const LibraryKey key(library->range().start, library->path());
    if (!slots_.insert(before.extract(key)).inserted) slots_[key] = slots_of(*library);
    for (Slot& slot : slots_[key]) {
      if (!slot.is_changed) change(slot, *library, host);
    }
  }
}

void ImportDetours::remove(Host& host) {
  for (const auto& [library, slots] : std::exchange(slots_, {})) {
    for (const Slot& slot : slots) {
      const Detour& detour = detours_.at(slot.detour);
      if (host.stop().process().memory().try_read<Address>(slot.address) == detour.code)
        write_pointer(slot.address, detour.function, host);
    }
  }
}

void ImportDetours::add_addresses(std::vector<Address>& out) const {
  for (const Detour& each : detours_) out.push_back(each.code);
}

std::optional<std::string_view> ImportDetours::pass(Address pc, Host& host) const {
  const auto found = std::ranges::find(detours_, pc, &Detour::code);
  if (found == detours_.end()) return std::nullopt;
  Transaction change = begin_change(host);
  change.perform([&] { host.debugger().set_pc(found->function); },
                 [&host, pc] { host.debugger().set_pc(pc); });
  change.commit();
  return found->symbol;
}

}  // namespace pyext::control

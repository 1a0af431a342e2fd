#include "inspect/unwind/frame_rules.h"

#include <dwarf.h>

#include <array>
#include <cstdlib>

namespace pyext {
namespace {

std::optional<FrameRule> read_rule(Dwarf_CFI* table, uint64_t address,
                                   const RegisterTable& registers) {
  Dwarf_Frame* frame = nullptr;
  if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, &std::free);

  FrameRule rule;
  rule.return_register = dwarf_frame_info(frame, nullptr, nullptr, &rule.signal_trampoline);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0) return std::nullopt;
  rule.cfa.assign(operations, operations + count);

  for (int number = 0; number < registers.thread_pointer; ++number) {
    std::array<Dwarf_Op, 3> storage{};
    if (dwarf_frame_register(frame, number, storage.data(), &operations, &count) != 0) continue;
    if (count == 0) {
      const bool undefined = operations != nullptr;
      if (undefined && number == rule.return_register) rule.outermost = true;
      continue;
    }
    const uint8_t last = operations[count - 1].atom;
    rule.saved.push_back({number,
                          {operations, operations + count},
                          last != DW_OP_stack_value && last != DW_OP_regx});
  }
  return rule;
}

}  // namespace

const FrameRule* FrameRules::at(Address pc, Libraries& libraries) {
  auto entry = rules_.find(pc);
  if (entry == rules_.end()) {
    // A later stop may have a library here, or be able to open this one.
    Library* library = libraries.at(pc);
    if (!library || !library->binary()) return nullptr;
    entry = rules_.emplace(pc, decode(*library, pc)).first;
  }
  const std::optional<FrameRule>& rule = entry->second;
  return rule ? &*rule : nullptr;
}

std::optional<FrameRule> FrameRules::decode(Library& library, Address pc) {
  Binary* binary = library.binary();
  const Architecture* architecture = find_architecture(binary->elf().header().e_machine);
  if (!architecture) return std::nullopt;
  const RegisterTable& registers = architecture->registers();
  const auto [eh_frame, is_new] = eh_frames_.try_emplace(&library);
  if (is_new) eh_frame->second.reset(dwarf_getcfi_elf(binary->elf().handle()));

  const uint64_t address = library.link_address(pc);
  if (auto rule = read_rule(eh_frame->second.get(), address, registers)) return rule;
  // Code built with -fno-asynchronous-unwind-tables may still have .debug_frame. A separate debug
  // file is not looked for: a live process is waiting.
  DebugInfo* debug_info = binary->elf().section(".debug_frame") ? binary->debug_info() : nullptr;
  return debug_info ? read_rule(dwarf_getcfi(debug_info->handle()), address, registers)
                    : std::nullopt;
}

}  // namespace pyext

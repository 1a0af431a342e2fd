#include "inspect/unwind/frame_rules.h"

#include <dwarf.h>

#include <array>
#include <cstdlib>
#include <utility>

namespace pyext {
namespace {

std::optional<FrameRule> read_rule(Dwarf_CFI* table, uint64_t address,
                                   const RegisterTable& registers) {
  Dwarf_Frame* frame = nullptr;
  if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, &std::free);

  FrameRule rule;
  Dwarf_Addr start = 0;
  rule.return_register = dwarf_frame_info(frame, &start, nullptr, &rule.signal_trampoline);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0) return std::nullopt;
  rule.cfa.assign(operations, operations + count);
  if (count == 1 && operations->atom == DW_OP_bregx && operations->number2 == kWord &&
      std::cmp_equal(operations->number, registers.stack_pointer))
    rule.untouched_for = address - start;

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

// libdw does not tell where a function starts. The sorted table in .eh_frame_hdr does.
std::optional<AddressRange> search_function(Address pc, Library& library) {
  // The version, and the encodings that linkers use.
  constexpr std::string_view kHeader = "\x01\x1b\x03\x3b";
  constexpr size_t kTableOffset = 12;
  constexpr size_t kEntrySize = 8;
  const Elf64_Shdr* section = library.binary()->elf().section(".eh_frame_hdr");
  const Bytes content = section ? library.binary()->elf().content(*section) : Bytes();
  if (content.size() < kTableOffset || !text_of(content).starts_with(kHeader)) return std::nullopt;
  const auto start_of = [&](size_t index) {
    Cursor entry(content.subspan(kTableOffset + (index * kEntrySize)), ".eh_frame_hdr");
    return library.load_address(section->sh_addr +
                                static_cast<uint64_t>(int64_t{entry.read<int32_t>()}));
  };
  const size_t count = (content.size() - kTableOffset) / kEntrySize;
  size_t next = 0;
  for (size_t high = count; next < high;) {
    const size_t middle = next + ((high - next) / 2);
    if (start_of(middle) <= pc) {
      next = middle + 1;
    } else {
      high = middle;
    }
  }
  if (next == 0) return std::nullopt;
  return AddressRange{start_of(next - 1), next < count ? start_of(next) : library.range().end};
}

}  // namespace

std::optional<FrameRule> rule_in_object(Binary& object, Address pc) {
  const Architecture* architecture = find_architecture(object.elf().header().e_machine);
  if (!architecture) return std::nullopt;
  const std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> table(
      dwarf_getcfi_elf(object.elf().handle()), &dwarf_cfi_end);
  return read_rule(table.get(), pc.value(), architecture->registers());
}

std::optional<AddressRange> function_around(Address pc, Library& library) {
  if (!library.binary()) return std::nullopt;
  // The answer is for all processes that have the library, wherever they have loaded it.
  const auto moved = [](std::optional<AddressRange> range, uint64_t by) {
    if (range) range = {range->start + by, range->end + by};
    return range;
  };
  const uint64_t bias = library.load_address(0).value();
  return moved(
      library.binary()->answers().ask("extent", library.link_address(pc),
                                      [&] { return moved(search_function(pc, library), -bias); }),
      bias);
}

const FrameRule* FrameRules::at(Address pc, Libraries& libraries) {
  auto entry = rules_.find(pc);
  if (entry == rules_.end()) {
    // A later stop may have a library here, or be able to open this one.
    Library* library = libraries.at(pc);
    if (!library || !library->binary()) return nullptr;
    auto rule = library->binary()->answers().ask("unwind rule", library->link_address(pc),
                                                 [&] { return decode(*library, pc); });
    entry = rules_.emplace(pc, std::move(rule)).first;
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

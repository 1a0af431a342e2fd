#include "inspect/symbols/line_table.h"

#include <dwarf.h>

#include <utility>

#include "platform/elf/elf_file.h"
#include "support/interrupt.h"

namespace pyext {
namespace {

constexpr std::string_view kLineSection = ".debug_line";
constexpr uint32_t kMarkOfLongOffsets = UINT32_MAX;
constexpr int kRowsInRun = 256;

// LEB128. A signed number is returned in two's complement.
[[gnu::always_inline]] inline uint64_t read_varying(Cursor& cursor, bool is_signed = false) {
  constexpr unsigned kBits = 64;
  uint64_t value = 0;
  for (unsigned shift = 0;;) {
    const auto byte = cursor.read<uint8_t>();
    if (shift < kBits) {
      value |= uint64_t{byte & 0x7fU} << shift;
      shift += 7;
    }
    if (byte & 0x80) continue;
    return is_signed && (byte & 0x40) && shift < kBits ? value | (UINT64_MAX << shift) : value;
  }
}

uint64_t read_offset(Cursor& cursor, bool is_long) {
  return is_long ? cursor.read<uint64_t>() : cursor.read<uint32_t>();
}

// One field of a folder or file in DWARF 5.
struct EntryField {
  std::string_view text;
  uint64_t number = 0;
};

EntryField read_entry_field(Cursor& cursor, uint64_t form, const LineTable::Sections& sections,
                            bool has_long_offsets) {
  constexpr size_t kChecksumSize = 16;
  switch (form) {
    case DW_FORM_string:
      return {cursor.read_string()};
    case DW_FORM_line_strp:
      return {string_at(sections.line_strings, read_offset(cursor, has_long_offsets))};
    case DW_FORM_strp:
      return {string_at(sections.strings, read_offset(cursor, has_long_offsets))};
    case DW_FORM_udata:
      return {.number = read_varying(cursor)};
    case DW_FORM_data1:
      return {.number = cursor.read<uint8_t>()};
    case DW_FORM_data2:
      return {.number = cursor.read<uint16_t>()};
    case DW_FORM_data4:
      return {.number = cursor.read<uint32_t>()};
    case DW_FORM_data8:
      return {.number = cursor.read<uint64_t>()};
    case DW_FORM_data16:
      cursor.take(kChecksumSize);
      return {};
    case DW_FORM_block:
      cursor.take(read_varying(cursor));
      return {};
    default:
      throw Error("{} describes a file in the unknown form {:#x}", kLineSection, form);
  }
}

}  // namespace

LineTable::LineTable(const Sections& sections, uint64_t offset, std::string_view folder) {
  Cursor section(sections.lines, kLineSection);
  section.take(offset);
  const auto length = section.read<uint32_t>();
  const bool is_long = length == kMarkOfLongOffsets;
  Cursor unit(section.take(is_long ? section.read<uint64_t>() : length), kLineSection);
  const auto version = unit.read<uint16_t>();
  if (version < 2 || version > 5)
    throw Error("{} has the unknown version {}", kLineSection, version);
  if (version >= 5) unit.take(2);  // the sizes of an address and of a segment's selector
  Cursor header(unit.take(read_offset(unit, is_long)), kLineSection);
  last_.rest = unit;

  address_unit_ = header.read<uint8_t>();
  if (version >= 4) header.take(1);  // the operations in an instruction, which only VLIW code has
  header.take(1);                    // whether a row begins a statement by default
  const auto line_base = header.read<int8_t>();
  const auto line_range = header.read<uint8_t>();
  if (line_range == 0) throw Error("{} has a line range of 0", kLineSection);
  operand_counts_ = header.take(header.read<uint8_t>() - uint64_t{1});
  for (size_t step = 0, opcode = operand_counts_.size() + 1; opcode < steps_.size();
       ++step, ++opcode) {
    steps_.at(opcode) = {static_cast<uint16_t>(step / line_range * address_unit_),
                         static_cast<int16_t>(line_base + static_cast<int>(step % line_range))};
  }
  if (version < 5) {
    read_old_entries(header, folder);
    return;
  }
  for (std::vector<Entry>* entries : {&folders_, &files_}) {
    std::vector<std::pair<uint64_t, uint64_t>> fields(header.read<uint8_t>());
    for (auto& [content, form] : fields) {
      content = read_varying(header);
      form = read_varying(header);
    }
    for (uint64_t count = read_varying(header); count > 0 && !fields.empty(); --count) {
      Entry& entry = entries->emplace_back();
      for (const auto& [content, form] : fields) {
        const EntryField field = read_entry_field(header, form, sections, is_long);
        if (content == DW_LNCT_path) entry.name = field.text;
        if (content == DW_LNCT_directory_index) entry.folder = field.number;
      }
    }
  }
}

// Before DWARF 5, the lists leave out their first entries.
void LineTable::read_old_entries(Cursor& header, std::string_view folder) {
  folders_ = {{folder}};
  for (std::string_view name; !(name = header.read_string()).empty();) folders_.push_back({name});
  files_.resize(1);
  for (std::string_view name; !(name = header.read_string()).empty();) {
    files_.push_back({name, read_varying(header)});
    read_varying(header);  // the time of its last change
    read_varying(header);  // its size
  }
}

std::string LineTable::file_name(uint64_t file) const {
  if (file >= files_.size()) return "";
  const auto& [name, folder] = files_[file];
  if (name.empty() || name.starts_with('/') || folder >= folders_.size() ||
      folders_[folder].name.empty())
    return std::string(name);
  return fmt::format("{}/{}", folders_[folder].name, name);
}

// To the next row. Returns false at the end of the program.
bool LineTable::advance(Row& row) const {
  const auto first_special = static_cast<unsigned>(operand_counts_.size() + 1);
  Cursor& program = row.rest;
  if (row.ends_sequence) row = {.rest = program, .ends_sequence = false};
  while (!program.at_end()) {
    const unsigned opcode = program.read<uint8_t>();
    if (opcode >= first_special) {
      row.address += steps_[opcode].address;
      row.line += static_cast<uint64_t>(steps_[opcode].line);
      return true;
    }
    switch (opcode) {
      case 0: {
        Cursor extended(program.take(read_varying(program)), kLineSection);
        const unsigned kind = extended.at_end() ? 0 : extended.read<uint8_t>();
        if (kind == DW_LNE_set_address) row.address = extended.read<uint64_t>();
        row.ends_sequence = kind == DW_LNE_end_sequence;
        if (row.ends_sequence) return true;
        break;
      }
      case DW_LNS_copy:
        return true;
      case DW_LNS_advance_pc:
        row.address += read_varying(program) * address_unit_;
        break;
      case DW_LNS_advance_line:
        row.line += read_varying(program, true);
        break;
      case DW_LNS_set_file:
        row.file = read_varying(program);
        break;
      case DW_LNS_const_add_pc:
        row.address += steps_.back().address;
        break;
      case DW_LNS_fixed_advance_pc:
        row.address += program.read<uint16_t>();
        break;
      default:
        for (auto left = std::to_integer<int>(operand_counts_[opcode - 1]); left > 0; --left)
          read_varying(program);
    }
  }
  row.ends_sequence = true;
  return false;
}

// Returns false at the end of the program.
bool LineTable::add_run() {
  check_interrupt();
  // After an error, the program counts as ended.
  Row row = std::exchange(last_, {Cursor({}, kLineSection)});
  if (row.ends_sequence) {
    if (!advance(row)) return false;
    // The linker leaves the functions that it has dropped at address 0.
    is_in_dropped_code_ = row.address == 0;
  }
  Run run{row, row.address};
  for (int count = 0; count < kRowsInRun && !row.ends_sequence && advance(row); ++count)
    run.end = row.address;
  if (!is_in_dropped_code_) runs_.push_back(run);
  last_ = row;
  return true;
}

// Of several rows with one address, the last describes the code.
LineTable::Line LineTable::line_in(const Run& run, uint64_t address) const {
  Line line;
  for (Row row = run.first; row.address <= address && !row.ends_sequence; advance(row))
    line = {row.file, static_cast<int>(row.line)};
  return line;
}

std::optional<LineTable::Line> LineTable::at(uint64_t address) {
  for (size_t i = 0;; ++i) {
    while (i == runs_.size()) {
      if (!add_run()) return std::nullopt;
    }
    if (runs_[i].first.address <= address && address < runs_[i].end)
      return line_in(runs_[i], address);
  }
}

}  // namespace pyext

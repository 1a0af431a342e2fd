#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/elf/cursor.h"

namespace pyext {

// Finds the source lines of a few addresses in one compilation unit, for DWARF 2 to 5.
//
// libdw can do that too, but it first stores and sorts every row of the unit. For the stacks of a
// Python process, that took more time than all the rest of a dump. This class keeps no rows: it
// runs the unit's line program only as far as it must, and remembers where to take it up again.
class LineTable {
 public:
  struct Sections {
    Bytes lines;         // .debug_line
    Bytes line_strings;  // .debug_line_str
    Bytes strings;       // .debug_str
  };

  struct Line {
    uint64_t file = 0;
    int number = 0;
  };

  // `folder` is that of the compilation. Throws an Error if the table's header is damaged.
  LineTable(const Sections& sections, uint64_t offset, std::string_view folder);

  // Nothing if no row covers the address. Throws an Error if the program is damaged.
  std::optional<Line> at(uint64_t address);
  // As the compiler wrote it, after its folder. Empty if the table has no such file.
  std::string file_name(uint64_t file) const;

 private:
  struct Entry {
    std::string_view name;
    uint64_t folder = 0;
  };

  // The line program, just after it has given a row.
  struct Row {
    Cursor rest;
    uint64_t address = 0;
    uint64_t file = 1;
    uint64_t line = 1;
    bool ends_sequence = true;
  };

  // Some rows of one sequence, which cover the addresses from that of `first` up to `end`.
  struct Run {
    Row first;
    uint64_t end = 0;
  };

  // What a special opcode adds.
  struct Step {
    uint16_t address = 0;
    int16_t line = 0;
  };

  void read_old_entries(Cursor& header, std::string_view folder);
  bool advance(Row& row) const;
  bool add_run();
  Line line_in(const Run& run, uint64_t address) const;

  uint8_t address_unit_ = 1;
  std::array<Step, 256> steps_{};  // by opcode
  Bytes operand_counts_;           // of the standard opcodes
  std::vector<Entry> folders_;
  std::vector<Entry> files_;
  std::vector<Run> runs_;
  Row last_{Cursor({}, "")};  // that has been read
  bool is_in_dropped_code_ = false;
};

}  // namespace pyext

#include "inspect/cpython/line_table.h"

#include <climits>

#include "support/log.h"

namespace pyext::cpython {
namespace {

struct Step {
  uint8_t bytes;
  int8_t lines;
};

// Up to 3.9, a step moves on to the first instruction of another line.
int64_t from_lnotab(Cursor table, int64_t line, int64_t offset) {
  for (int64_t start = 0; !table.at_end();) {
    const auto step = table.read<Step>();
    start += step.bytes;
    if (start > offset) break;
    line += step.lines;
  }
  return line;
}

// In 3.10, a step gives the line of the next so many bytes.
int64_t from_ranges(Cursor table, int64_t line, int64_t offset) {
  constexpr int8_t kNoLine = -128;
  for (int64_t end = 0; !table.at_end();) {
    const auto step = table.read<Step>();
    end += step.bytes;
    if (step.lines != kNoLine) line += step.lines;
    if (offset < end) return step.lines == kNoLine ? 0 : line;
  }
  return 0;
}

// Groups of six bits, lowest first, and the sign in the lowest bit of all.
int64_t read_signed(Cursor& table) {
  int64_t value = 0;
  for (int shift = 0; shift < 36; shift += 6) {
    const auto byte = table.read<uint8_t>();
    value |= int64_t{byte & 0x3f} << shift;
    if (!(byte & 0x40)) break;
  }
  return value & 1 ? -(value >> 1) : value >> 1;
}

// From 3.11, an entry covers one to eight code units. Only its first byte has the top bit set, so
// its columns can be skipped unread.
int64_t from_locations(Cursor table, int64_t line, int64_t offset) {
  constexpr int kSameLine = 10;
  constexpr int kNoColumns = 13;
  constexpr int kNoLocation = 15;
  for (int64_t end = 0; !table.at_end();) {
    const auto head = table.read<uint8_t>();
    if (!(head & 0x80)) continue;
    const int form = (head >> 3) & 0xf;
    end += int64_t{(head & 7) + 1} * 2;
    if (form > kSameLine && form < kNoColumns) line += form - kSameLine;
    if (form >= kNoColumns && form < kNoLocation) line += read_signed(table);
    if (offset < end) return form == kNoLocation ? 0 : line;
  }
  return 0;
}

}  // namespace

int line_at(int minor, Bytes table, int first_line, int64_t offset) {
  if (offset < 0) return first_line;
  auto* decode = from_locations;
  if (minor <= 10) decode = minor == 10 ? from_ranges : from_lnotab;
  try {
    const int64_t line = decode(Cursor(table, "the line table"), first_line, offset);
    return line > 0 && line <= INT_MAX ? static_cast<int>(line) : 0;
  } catch (const Error& error) {
    log::failure("decode a line table", error);
    return 0;
  }
}

}  // namespace pyext::cpython

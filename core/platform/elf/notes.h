#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "platform/elf/cursor.h"

namespace pyext {

struct Note {
  std::string_view owner;
  uint32_t type = 0;
  Bytes data;
};

// The notes of a PT_NOTE segment, as far as they are whole. They point into `segment`.
std::vector<Note> parse_notes(Bytes segment);

}  // namespace pyext

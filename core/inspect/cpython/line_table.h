#pragma once

#include <cstdint>

#include "platform/elf/cursor.h"

namespace pyext::cpython {

// The source line of the instruction at byte `offset` of a code object's bytecode, by that object's
// line table in the format of CPython 3.`minor`. 0 if it has no line, or the table is damaged.
int line_at(int minor, Bytes table, int first_line, int64_t offset);

}  // namespace pyext::cpython

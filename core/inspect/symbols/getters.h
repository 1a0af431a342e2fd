#pragma once

#include <optional>

#include "inspect/target/memory.h"

namespace pyext {

// What a member function would return for `object`, if its whole code loads one word of the object,
// or the address of a constant. So it needs no layout, and runs nothing.
std::optional<uint64_t> getter_result(Memory& memory, Address function, Address object);

}  // namespace pyext

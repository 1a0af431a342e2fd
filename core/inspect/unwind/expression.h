#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <span>

#include "platform/arch/registers.h"
#include "platform/memory/memory.h"

namespace pyext {

// Evaluates the operations that libdw decoded from call frame information, and returns the top of
// the stack. Nothing if they need an unknown register, unreadable memory or an unknown operation.
std::optional<Address> evaluate(std::span<const Dwarf_Op> operations, const Registers& registers,
                                Address cfa, Memory& memory);

}  // namespace pyext

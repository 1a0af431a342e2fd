#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/process.h"

// Finds text that a program has left behind, where no pointer to it is known.
namespace pyext {

// The first `limit` places of `text` in `range`. Parts that cannot be read are skipped.
std::vector<Address> find_text(Process& process, AddressRange range, std::string_view text,
                               size_t limit);

// The bytes around `address` that could be part of one line of UTF-8, up to `limit` on each side.
AddressRange line_around(Memory& memory, Address address, size_t limit);

// The bytes of a range, which the caller bounds. Throws ReadError.
std::string read_text(Memory& memory, AddressRange range);

}  // namespace pyext

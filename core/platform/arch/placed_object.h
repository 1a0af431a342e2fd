#pragma once

#include <cstddef>
#include <vector>

namespace pyext {

// A JIT compiler describes its code by a relocatable ELF object, in which it has only filled in the
// address of each section. This finishes the link in place, so that the symbols, the DWARF and the
// unwind information hold those addresses too. Any other image is left as it is.
void link_placed_object(std::vector<std::byte>& image);

}  // namespace pyext

#pragma once

#include <map>
#include <vector>

#include "inspect/stack/stack.h"
#include "inspect/symbols/process.h"

namespace pyext {

// The module of a frame in code that a JIT compiler has named.
inline constexpr std::string_view kGeneratedModule = "[jit]";

// Names instructions that lie in no library, by gdb's JIT interface or else by the perf map. Each
// gets its inlined calls, innermost first, and then its function. One with no name is left out.
std::map<Address, std::vector<Site>> name_generated_code(Process& process,
                                                         std::vector<Address> instructions);

}  // namespace pyext

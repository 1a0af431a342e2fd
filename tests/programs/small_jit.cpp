// The two names by which a debugger knows a JIT. This one never compiles anything.

#include <array>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

std::array<uint64_t, 3> __jit_debug_descriptor{1};

[[gnu::noinline]] void __jit_debug_register_code() {
  __asm__ volatile("");
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

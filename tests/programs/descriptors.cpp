// Takes the place of the C++ runtime's own thread-local state, so that this is compiled with the
// TLS dialect that the test chooses.

#include <array>
#include <stdexcept>

namespace {
thread_local std::array<void*, 2> exception_state{};
}  // namespace

extern "C" {

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
void* __cxa_get_globals() {
  return &exception_state;
}

void* __cxa_get_globals_fast() {
  return &exception_state;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

void fail() {
  throw std::length_error("too long");
}
}

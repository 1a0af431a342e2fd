#include "platform/runtime/c_runtime.h"

#include <algorithm>
#include <array>

#include "platform/linux/mapping.h"
#include "platform/runtime/glibc.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {

std::unique_ptr<CRuntime> make_c_runtime(std::span<const std::string_view> libraries,
                                         Memory& memory, FindRuntimeSymbol find_symbol) {
  if (std::ranges::any_of(libraries, glibc::is_own_file))
    return glibc::make_runtime(memory, std::move(find_symbol));
  log::debug("found no glibc, so mutexes and thread-local variables are not read");
  return std::make_unique<CRuntime>();
}

bool is_c_runtime_file(std::string_view name) {
  constexpr auto kOthers =
      std::to_array<std::string_view>({"libc.so", "ld-musl", kVdsoName, "linux-vdso"});
  return glibc::is_own_file(name) || starts_with_any(name, kOthers);
}

}  // namespace pyext

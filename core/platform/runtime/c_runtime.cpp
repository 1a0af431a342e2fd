#include "platform/runtime/c_runtime.h"

#include <algorithm>
#include <array>

#include "platform/linux/mapping.h"
#include "platform/runtime/glibc.h"
#include "platform/runtime/musl.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {

Address CRuntime::pthread(const Registers& thread) {
  const bool same = thread.architecture().abi().thread_pointer_is_pthread;
  return same ? thread.thread_pointer().value_or(Address()) : Address();
}

std::unique_ptr<CRuntime> make_c_runtime(std::span<const std::string_view> libraries,
                                         Memory& memory, FindRuntimeSymbol find_symbol) {
  // glibc's names come second, as Alpine also has them, for stand-ins.
  if (std::ranges::any_of(libraries, musl::is_own_file)) return musl::make_runtime();
  if (std::ranges::any_of(libraries, glibc::is_own_file))
    return glibc::make_runtime(memory, std::move(find_symbol));
  // That is musl's own name for its file, which only Alpine changes.
  if (std::ranges::count(libraries, std::string_view("libc.so")) > 0) return musl::make_runtime();
  log::debug("found neither glibc nor musl, so mutexes and thread-local variables are not read");
  return std::make_unique<CRuntime>();
}

bool is_c_runtime_file(std::string_view name) {
  constexpr auto kOthers = std::to_array<std::string_view>({"libc.so", kVdsoName, "linux-vdso"});
  return glibc::is_own_file(name) || musl::is_own_file(name) || starts_with_any(name, kOthers);
}

std::vector<std::string> loader_file_names() {
  std::vector<std::string> names{"ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1",
                                 "ld-musl-x86_64.so.1", "ld-musl-aarch64.so.1", "libc.so"};
  // Before glibc 2.34, those are links to a file with the release in its name.
  for (int minor = 17; minor < 34; ++minor) names.push_back(fmt::format("ld-2.{}.so", minor));
  return names;
}

}  // namespace pyext

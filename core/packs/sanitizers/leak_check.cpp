#include "packs/sanitizers/leak_check.h"

#include <algorithm>
#include <array>

#include "platform/elf/elf_file.h"
#include "platform/linux/procfs.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::sanitizers {
namespace {

bool names_leak_checker(std::string_view text) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"libasan", "liblsan", "libclang_rt.asan", "__asan_init", "__lsan_init"});
  return std::ranges::any_of(kNames, [&](std::string_view name) { return contains(text, name); });
}

bool program_has_leak_checker(int pid) try {
  const ElfFile program(File::open(procfs::thread_file(pid, pid, "exe")));
  const Elf64_Shdr* names = program.section(".dynstr");
  return names && names_leak_checker(text_of(program.content(*names)));
} catch (const Error& error) {
  log::failure("look for LeakSanitizer in a program", error);
  return false;
}

}  // namespace

bool will_check_leaks(int pid) {
  const std::string variables = read_file(procfs::thread_file(pid, pid, "environ")).value_or("");
  bool is_preloaded = false;
  for (const std::string_view variable : split(variables, '\0')) {
    const bool has_options =
        variable.starts_with("ASAN_OPTIONS=") || variable.starts_with("LSAN_OPTIONS=");
    if (has_options &&
        (contains(variable, "detect_leaks=0") || contains(variable, "detect_leaks=false")))
      return false;
    if (variable.starts_with("LD_PRELOAD=")) is_preloaded = names_leak_checker(variable);
  }
  return is_preloaded || program_has_leak_checker(pid);
}

}  // namespace pyext::sanitizers

#include "inspect/diagnose/frames.h"

#include <array>

#include "inspect/stack/conventions.h"
#include "inspect/stack/fold.h"
#include "support/text.h"

namespace pyext::diagnose {

bool is_interpreter_frame(const Frame& frame) {
  return !is_python(frame) && frame.site->glue == kInterpreterGlue;
}

bool is_runtime_frame(const Frame& frame) {
  constexpr auto kFiles =
      std::to_array<std::string_view>({"libstdc++", "libgcc_s", "libc++", "libunwind"});
  // For a library that has linked the C++ runtime statically.
  constexpr auto kFunctions = std::to_array<std::string_view>(
      {"__cxa_", "__cxxabiv1::", "__gxx_personality", "_Unwind_", "std::terminate",
       "__gnu_cxx::__verbose_terminate", "__clang_call_terminate"});
  const Site& site = *frame.site;
  return site.glue == kRuntimeGlue ||
         (!is_python(frame) && (starts_with_any(base_name(site.module), kFiles) ||
                                starts_with_any(site.function, kFunctions)));
}

bool is_exit_frame(const Frame& frame) {
  return is_runtime_frame(frame) && runs_exit_handlers(frame.site->function);
}

bool is_standard_template(const Site& site) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"std::", "__gnu_cxx::", "__gthread"});
  return starts_with_any(site.function, kPrefixes);
}

bool is_inline_helper(const Site& site) {
  const bool is_pythons = site.function.starts_with("Py") || site.function.starts_with("_Py");
  return is_standard_template(site) || (is_pythons && site.file.ends_with(".h"));
}

std::string place_of(const Site& site) {
  if (site.function.empty())
    return site.module.empty() ? "the code" : fmt::format("code in {}", base_name(site.module));
  return site.file.empty()
             ? site.function
             : fmt::format("{} at {}:{}", site.function, base_name(site.file), site.line);
}

std::string place_and_library(const Site& site) {
  return site.function.empty() || site.module.empty()
             ? place_of(site)
             : fmt::format("{} ({})", place_of(site), base_name(site.module));
}

}  // namespace pyext::diagnose

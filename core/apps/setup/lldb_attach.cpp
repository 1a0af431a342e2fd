#include "apps/setup/lldb_attach.h"

#include <algorithm>
#include <array>

#include "inspect/symbols/process.h"
#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

bool has_jit(const Binary& binary) {
  return binary.find("__jit_debug_descriptor").has_value();
}

bool has_sanitizer(const Binary& binary) {
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"__asan_get_alloc_stack", "__tsan_get_current_report", "__ubsan_on_report"});
  return std::ranges::any_of(kMarks,
                             [&](std::string_view name) { return binary.find(name).has_value(); });
}

}  // namespace

LldbSearches needed_lldb_searches(int pid) {
  constexpr LldbSearches kAll{.for_jit = true, .for_sanitizers = true};
  try {
    LiveProcess target(pid);
    if (procfs::tracer_of(target.pid()) != 0) return kAll;
    BinaryCache cache;
    Process process(target, cache);
    LldbSearches needed;
    for (Library& library : process.libraries().all()) {
      const Binary* binary = library.binary();
      if (!binary) continue;
      needed.for_jit = needed.for_jit || has_jit(*binary);
      needed.for_sanitizers = needed.for_sanitizers || has_sanitizer(*binary);
    }
    return needed;
  } catch (const Error& error) {
    log::failure("look for a JIT and sanitizers", error);
    return kAll;
  }
}

std::string missed_by_lldb(const std::string& path, LldbSearches skipped) {
  const std::shared_ptr<Binary> binary = BinaryCache().try_open(path);
  if (!binary) return "";
  std::string_view what;
  if (skipped.for_sanitizers && has_sanitizer(*binary)) what = "stop at the sanitizer's reports";
  if (skipped.for_jit && has_jit(*binary)) what = "know the code of its JIT";
  if (what.empty()) return "";
  return fmt::format(
      "{} was loaded after `pyext lldb` attached, so lldb itself will not {}. For that, `detach` "
      "and attach again.",
      printable(base_name(path)), what);
}

}  // namespace pyext

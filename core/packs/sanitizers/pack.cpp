// The sanitizers of GCC and Clang. After a report they end the process with _exit() or abort().

#include "packs/pack.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "inspect/diagnose/ending.h"
#include "inspect/diagnose/evidence.h"
#include "packs/sanitizers/report.h"

namespace pyext::sanitizers {
namespace {

constexpr std::string_view kRuntimeFrames = "the sanitizer";

// The runtimes replace these functions, so the program's own call of one also ends in the runtime.
bool is_call_to_end(const Frame& entry) {
  constexpr auto kEnds = std::to_array<std::string_view>({"_exit", "abort", "raise", "kill"});
  std::string_view name = entry.site->function;
  for (const std::string_view prefix : {"___interceptor_", "__interceptor_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::ranges::count(kEnds, name) > 0;
}

Finding failed_leak_check(int tid) {
  return {.kind = "sanitizer",
          .cause = "LeakSanitizer could not check for leaks, and made the process fail.",
          .tids = {tid},
          .facts = {{"tool", "LeakSanitizer"}},
          .evidence = {"It stops the threads with ptrace, and pyext is tracing them already."},
          .remedy = "Add detect_leaks=0 to ASAN_OPTIONS, or look for leaks without pyext."};
}

Finding describe(const Report& report, const Frame* culprit, int tid) {
  Finding finding{.kind = "sanitizer",
                  .cause = fmt::format("{} reported {}{}.", report.tool,
                                       report.error.empty() ? "an error" : report.error,
                                       culprit ? " in " + diagnose::place_of(*culprit->site) : ""),
                  .tids = {tid},
                  .facts = {{"tool", report.tool}},
                  .evidence = report.details,
                  .remedy = "The sanitizer's own report has the details."};
  if (!report.error.empty()) finding.facts["error"] = report.error;
  return finding;
}

void diagnose_report(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  if (stacks.crash && stacks.crash->signal != SIGABRT) return;
  const ThreadStack* thread = diagnose::ending_thread(stacks);
  if (!thread) return;
  // A report of a fault is made in a signal handler, whose frames count here.
  const auto is_own = [](const Frame& frame) { return frame.site->glue != kRuntimeGlue; };
  const auto first = std::ranges::find_if(thread->frames, is_own);
  if (first == thread->frames.end() || first->site->glue != kRuntimeFrames) return;
  Process& process = stop.process();
  Library* runtime = process.libraries().at(first->pc);
  if (!runtime || !runtime->binary()) return;
  const std::span<const Frame> frames(
      first, std::find_if(first, thread->frames.end(),
                          [](const Frame& frame) { return frame.site->glue != kRuntimeFrames; }));
  const auto outer = std::span(thread->frames).last(thread->frames.end() - first - frames.size());
  if (is_call_to_end(frames.back())) return;

  const auto report = read_report(process, *runtime, frames);
  if (!report) return;
  const auto culprit = std::ranges::find_if(outer, [&](const Frame& frame) {
    return is_own(frame) && frame.site->glue != kRuntimeFrames && !frame.site->signal_trampoline;
  });
  // The checks at exit are about earlier code.
  const bool at_exit = diagnose::native_frame(*thread, "exit") && report->details.empty();
  diagnosis.findings.insert(
      diagnosis.findings.begin(),
      report->could_not_check
          ? failed_leak_check(thread->tid)
          : describe(*report, at_exit || culprit == outer.end() ? nullptr : &*culprit,
                     thread->tid));
}

}  // namespace

Pack make_pack() {
  Pack pack;
  // Clang links the runtime into a program, where only names tell it from the program's code.
  pack.glue = {{kRuntimeFrames,
                {"__sanitizer", "__asan", "__lsan", "__tsan", "__ubsan", "__interceptor_",
                 "___interceptor_"},
                {"libasan.", "liblsan.", "libtsan.", "libubsan.", "libclang_rt."}}};
  pack.diagnose = diagnose_report;
  return pack;
}

}  // namespace pyext::sanitizers

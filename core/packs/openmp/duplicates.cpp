#include "packs/openmp/duplicates.h"

#include <algorithm>
#include <csignal>

#include "inspect/diagnose/ending.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/symbols/dependencies.h"
#include "inspect/symbols/memory_search.h"
#include "support/text.h"

namespace pyext::openmp {
namespace {

// LLVM's and Intel's runtimes also have GCC's entry points.
constexpr std::string_view kEntryOfAll = "GOMP_parallel_start";
constexpr std::string_view kEntryOfLlvm = "__kmpc_fork_call";

// The last message that such a runtime printed stays in the buffers on its stack. For "OMP: Error
// #15" that is the hint, which names the variable that turns the check off.
bool refused_to_start(Process& process, const ThreadStack& thread) {
  constexpr uint64_t kReach = 4 << 10;
  if (diagnose::native_frame(thread, "__kmp_register_library_startup")) return true;
  const Address sp = thread.registers.sp();
  const auto is_on_stack = [&](std::string_view text) {
    return !find_text(process, {sp - (4 * kReach), sp + kReach}, text, 1).empty();
  };
  return is_on_stack("OMP: Error #15:") || is_on_stack("multiple copies of the OpenMP runtime");
}

}  // namespace

void diagnose_duplicates(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  const auto frames = diagnose::ending_frames(stacks);
  if (!stacks.crash || frames.empty()) return;
  Process& process = stop.process();
  Library* crashed = process.libraries().at(frames.front().pc);
  if (!crashed || !crashed->find_exported(kEntryOfAll)) return;
  std::vector<std::string> others;
  bool has_rival = false;
  for (Library* runtime : libraries_exporting(process, kEntryOfAll)) {
    if (runtime == crashed) continue;
    others.emplace_back(runtime->path());
    has_rival = has_rival || runtime->find_exported(kEntryOfLlvm);
  }
  if (others.empty()) return;

  const ThreadStack& thread = *diagnose::ending_thread(stacks);
  const bool aborted = stacks.crash->signal == SIGABRT;
  const bool refused = aborted && has_rival && refused_to_start(process, thread);
  // A runtime that aborts for another reason has printed that reason.
  if (!refused && (aborted || diagnose::has_cause(diagnosis.findings))) return;

  const std::string loaded = count_of(others.size() + 1, "OpenMP runtime");
  Finding finding{
      .kind = "duplicate_runtime",
      .cause = refused ? loaded + " are loaded, and one refused to start (OMP: Error #15)."
                       : loaded + " are loaded, and the crash is inside one of them.",
      .tids = {thread.tid},
      .facts = {{"runtime", "OpenMP"},
                {"library", std::string(crashed->path())},
                {"other_library", others.front()}},
      .evidence = {fmt::format("It {} in {}.", aborted ? "aborted" : "crashed", crashed->path()),
                   fmt::format("Also loaded: {}.", list_of(others))},
      .remedy =
          "Make all packages use one runtime: install them from one source, or replace the "
          "extra copy with a link to the other.",
      .is_guess = !refused};
  if (refused) finding.remedy += " KMP_DUPLICATE_LIB_OK=TRUE only hides the clash.";
  diagnosis.findings.insert(diagnosis.findings.begin(), std::move(finding));
}

}  // namespace pyext::openmp

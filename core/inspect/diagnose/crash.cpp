#include "inspect/diagnose/crash.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "inspect/diagnose/abort.h"
#include "inspect/diagnose/crashes/buffer_fault.h"
#include "inspect/diagnose/crashes/fatal_error.h"
#include "inspect/diagnose/crashes/freed_object.h"
#include "inspect/diagnose/crashes/heap_damage.h"
#include "inspect/diagnose/crashes/incident.h"
#include "inspect/diagnose/crashes/missing_gil.h"
#include "inspect/diagnose/crashes/shutdown.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/fault.h"
#include "platform/runtime/glibc_heap.h"
#include "support/best_effort.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

using Frames = std::span<const Frame>;

constexpr std::string_view kModuleLoaderSource = "importlib._bootstrap_external>";

// The library whose static initializer the loader is running; empty if there is none.
std::string library_being_initialized(Frames frames) {
  // The loader also calls destructors, and an allocator that a library has put in glibc's place.
  constexpr auto kOtherWork =
      std::to_array<std::string_view>({"exit", "dlclose", "__tls_get_addr"});
  const auto is_other_work = [&](const Frame& frame) {
    return !frame.python && std::ranges::count(kOtherWork, frame.site->function) > 0;
  };
  if (std::ranges::any_of(frames, is_other_work)) return "";
  const Frame* inner = nullptr;
  for (const Frame& frame : frames) {
    if (frame.python) break;
    if (frame.site->glue != kRuntimeGlue) {
      inner = frame.site->signal_trampoline ? nullptr : &frame;
    } else if (inner && base_name(frame.site->module).starts_with("ld-")) {
      return glibc::is_allocator_function(inner->site->function) ? "" : inner->site->module;
    }
  }
  return "";
}

std::string module_being_imported(Stop& stop, Frames frames) {
  const auto importer = std::ranges::find_if(frames, [](const Frame& f) {
    return f.python && !f.site->file.ends_with("importlib._bootstrap>");
  });
  if (importer == frames.end() || (!runs(*importer, "create_module", kModuleLoaderSource) &&
                                   !runs(*importer, "exec_module", kModuleLoaderSource)))
    return "";
  const std::string name = text_of_object(stop, variable(stop, *importer, "self", "name"));
  const std::string path = text_of_object(stop, variable(stop, *importer, "self", "path"));
  return (name.empty() ? "a module" : name) + (path.empty() ? "" : " from " + path);
}

std::string loading(Stop& stop, Frames frames) {
  const std::string module = module_being_imported(stop, frames);
  const std::string library = library_being_initialized(frames);
  std::string message = module.empty() ? "" : fmt::format("It was importing {}.", module);
  if (!library.empty())
    message +=
        fmt::format("{}It was in a static initializer of {}.", message.empty() ? "" : " ", library);
  return message;
}

// What the signal itself says, and the C or C++ runtime if that has aborted.
void add_symptoms(const Incident& incident, std::vector<Finding>& findings) {
  Process& process = incident.stop.process();
  const std::optional<Crash>& crash = incident.fault ? incident.fault : incident.stacks.crash;
  if (auto fault = crash ? explain_fault(process, *crash, incident.thread) : std::nullopt) {
    if (!incident.stacks.crash || incident.stacks.crash->signal != crash->signal) {
      fault->evidence.push_back(fmt::format(
          "A signal handler caught that {}, and ended the process.", signal_name(crash->signal)));
    }
    findings.push_back(std::move(*fault));
  }
  if (!incident.stacks.crash || incident.stacks.crash->signal != SIGABRT) return;
  if (auto abort = explain_abort(process, incident.thread)) findings.push_back(std::move(*abort));
}

// Each rule gets the findings so far, and returns whether it has put the cause before them. The
// first to do so ends the search, as the later ones would describe what followed from that cause.
constexpr auto kCauseRules = std::to_array<bool (*)(const Incident&, std::vector<Finding>&)>(
    {explain_busy_stream, explain_forced_exit, explain_use_after_finalization, explain_missing_gil,
     explain_immortal_object, explain_buffer_fault, explain_overwritten_block, explain_freed_object,
     explain_heap_damage, explain_thread_at_shutdown, explain_runaway_loop});

}  // namespace

std::vector<Finding> explain_crash(Stop& stop, const ProcessStacks& stacks,
                                   std::vector<std::string>& notes) {
  std::optional<Incident> incident;
  best_effort("find where it crashed", notes, [&] {
    if (const auto found = find_incident(stop, stacks)) incident.emplace(*found);
  });
  if (!incident) return {};

  std::vector<Finding> findings;
  best_effort("find the cause of the crash", notes, [&] { add_symptoms(*incident, findings); });
  best_effort("read Python's fatal error", notes, [&] { add_fatal_error(*incident, findings); });
  // Damaged memory is normal here, and a rule that meets it has merely found nothing.
  for (const auto rule : kCauseRules) {
    try {
      if (incident->is_bug() && rule(*incident, findings)) break;
    } catch (const ReadError& error) {
      log::failure("check one cause of a crash", error);
    }
  }
  if (!stacks.crash) return findings;
  best_effort("tell whether it was importing", notes, [&] {
    std::string message = loading(stop, frames_from_fault(*stacks.crash, incident->thread));
    if (!message.empty())
      findings.push_back({"import", std::move(message), {incident->thread.tid}});
  });
  return findings;
}

}  // namespace pyext::diagnose

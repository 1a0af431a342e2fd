#include "inspect/diagnose/crash.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "inspect/diagnose/abort.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/fault.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

using Frames = std::span<const Frame>;

constexpr std::string_view kModuleLoaderSource = "importlib._bootstrap_external>";

// With kill(), as some handlers use it, another thread than the one that aborted may get the
// signal.
std::optional<Finding> abort_cause(Process& process, const ProcessStacks& stacks) {
  for (const ThreadStack& thread : stacks.threads) {
    if (auto finding = explain_abort(process, thread)) return finding;
  }
  return std::nullopt;
}

// The library whose static initializer the loader is running; empty if there is none.
std::string library_being_initialized(Frames frames) {
  // The loader also calls destructors, and an allocator that a library has put in glibc's place.
  constexpr auto kOtherWork =
      std::to_array<std::string_view>({"exit", "dlclose", "__tls_get_addr"});
  constexpr auto kAllocator =
      std::to_array<std::string_view>({"malloc", "calloc", "realloc", "free"});
  const auto is_in = [](const Frame& frame, std::span<const std::string_view> functions) {
    return !frame.python && std::ranges::count(functions, frame.site->function) > 0;
  };
  if (std::ranges::any_of(frames, [&](const Frame& frame) { return is_in(frame, kOtherWork); }))
    return "";
  const Frame* inner = nullptr;
  for (const Frame& frame : frames) {
    if (frame.python) break;
    if (frame.site->glue != kRuntimeGlue) {
      inner = frame.site->signal_trampoline ? nullptr : &frame;
    } else if (inner && base_name(frame.site->module).starts_with("ld-")) {
      return is_in(*inner, kAllocator) ? "" : inner->site->module;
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

}  // namespace

std::vector<Finding> explain_crash(Stop& stop, const ProcessStacks& stacks,
                                   std::vector<std::string>& notes) {
  const ThreadStack* thread = crashed_thread(stacks);
  if (!stacks.crash || !thread) return {};
  const Crash& crash = *stacks.crash;

  std::vector<Finding> findings;
  best_effort("find the cause of the crash", notes, [&] {
    auto cause = crash.signal == SIGABRT ? abort_cause(stop.process(), stacks)
                                         : explain_fault(stop.process(), crash, *thread);
    if (cause) findings.push_back(std::move(*cause));
  });
  best_effort("tell whether it was importing", notes, [&] {
    std::string message = loading(stop, frames_from_fault(crash, *thread));
    if (!message.empty()) findings.push_back({"import", std::move(message), {crash.tid}});
  });
  return findings;
}

}  // namespace pyext::diagnose

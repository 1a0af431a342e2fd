#include "diagnose/crash.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/best_effort.h"
#include "base/text.h"
#include "diagnose/abort.h"
#include "diagnose/evidence.h"
#include "diagnose/fault.h"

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

std::string data_loader(Stop& stop, const ThreadStack& thread) {
  constexpr std::string_view kFetcher = "torch/utils/data/_utils/fetch.py";
  const Frame* worker = python_frame(thread, "_worker_loop", "torch/utils/data/_utils/worker.py");
  const Frame* fetch = python_frame(thread, "fetch", kFetcher);
  if (!worker && !fetch) return "";
  const std::string id = worker ? text_of_object(stop, variable(stop, *worker, "worker_id")) : "";
  std::string message = id.empty() ? "It was in a DataLoader" : "It was DataLoader worker " + id;
  if (fetch) {
    // Before 3.12 the comprehension has a frame of its own.
    const Frame* loop = python_frame(thread, "<listcomp>", kFetcher);
    const std::string sample = text_of_object(stop, variable(stop, loop ? *loop : *fetch, "idx"));
    const std::string batch =
        text_of_object(stop, variable(stop, *fetch, "possibly_batched_index"));
    if (!sample.empty()) {
      message += fmt::format(", loading sample {}{}", sample,
                             batch.empty() ? "" : " of the batch " + batch);
    } else if (!batch.empty() && !contains(batch, "None")) {
      message +=
          fmt::format(", loading {}{}", batch.starts_with('[') ? "the batch " : "sample ", batch);
    }
  }
  return message + ".";
}

std::string autograd_node(Frames frames) {
  const auto frame = std::ranges::find_if(
      frames, [](const Frame& f) { return !f.python && !f.site->label.empty(); });
  if (frame == frames.end()) return "";
  return fmt::format("It was in backward, in the node {}. `autograd-queue` shows more.",
                     frame->site->label);
}

}  // namespace

std::vector<Finding> explain_crash(Stop& stop, const ProcessStacks& stacks,
                                   std::vector<std::string>& notes) {
  if (!stacks.crash) return {};
  const Crash& crash = *stacks.crash;
  const auto thread = std::ranges::find(stacks.threads, crash.tid, &ThreadStack::tid);
  if (thread == stacks.threads.end()) return {};

  std::vector<Finding> findings;
  best_effort("find the cause of the crash", notes, [&] {
    auto cause = crash.signal == SIGABRT ? abort_cause(stop.process(), stacks)
                                         : explain_fault(stop.process(), crash, *thread);
    if (cause) findings.push_back(std::move(*cause));
  });
  const auto add = [&](const char* kind, std::string message) {
    if (!message.empty()) findings.push_back({kind, std::move(message), {crash.tid}});
  };
  const Frames frames = frames_from_fault(crash, *thread);
  best_effort("tell whether it was importing", notes,
              [&] { add("import", loading(stop, frames)); });
  best_effort("tell whether it was in a DataLoader", notes,
              [&] { add("dataloader", data_loader(stop, *thread)); });
  add("autograd_node", autograd_node(frames));
  return findings;
}

}  // namespace pyext::diagnose

#include "inspect/diagnose/crashes/shutdown.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/objects.h"
#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/diagnose/crashes/fatal_error.h"
#include "inspect/diagnose/evidence.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr std::string_view kStopTheThread =
    "Stop and join the thread before the program ends, as from atexit.register().";

std::optional<cpython::Runtime> runtime_in_shutdown(const Incident& incident) {
  if (!incident.python()) return std::nullopt;
  cpython::Runtime runtime = cpython::read_runtime(*incident.python());
  if (runtime.phase != cpython::Phase::kShuttingDown) return std::nullopt;
  return runtime;
}

bool is_finalizing_frame(const Frame& frame) {
  return is_interpreter_frame(frame) && contains(frame.site->function, "Py_Finalize");
}

// Shutdown deletes the states of all other threads. A native one may have made a new state since.
bool is_left_behind(const Incident& incident) {
  return incident.thread.tid != incident.stacks.pid && incident.thread.gil != GilUse::kHolds &&
         !innermost_python(incident.thread) &&
         std::ranges::none_of(incident.thread.frames, is_finalizing_frame);
}

bool was_started_by_python(const ThreadStack& thread) {
  const auto outermost =
      std::ranges::find_if_not(thread.frames | std::views::reverse, is_runtime_frame);
  return outermost != thread.frames.rend() && is_interpreter_frame(*outermost);
}

// glibc marks a thread as soon as it calls pthread_exit(). That mark outlasts the call's frames,
// which are gone once a destructor runs.
bool is_exiting(Process& process, const ThreadStack& thread) {
  constexpr auto kUnwinders = std::to_array<std::string_view>(
      {"pthread_exit", "__pthread_exit", "PyThread_exit_thread", "_Unwind_ForcedUnwind"});
  return std::ranges::any_of(kUnwinders, [&](auto name) { return native_frame(thread, name); }) ||
         process.c_runtime().is_exiting(thread.pthread);
}

// The innermost native code that is not Python's or the runtime's.
const Frame* extension_frame(std::span<const Frame> frames) {
  const auto first = std::ranges::find_if(frames, [](const Frame& frame) {
    return !is_runtime_frame(frame) && !is_interpreter_frame(frame);
  });
  return responsible_frame({first, frames.end()});
}

Finding thread_in_shutdown(const Incident& incident, std::string_view what_happened) {
  const Frame* code = extension_frame(incident.frames);
  Finding found =
      incident.finding("daemon_thread",
                       fmt::format("A {} thread was still running{} at shutdown.",
                                   was_started_by_python(incident.thread) ? "daemon" : "native",
                                   code ? " " + name_of_code(*code) : ""),
                       std::string(kStopTheThread));
  found.evidence.emplace_back(what_happened);
  if (code) add_code_facts(*code, found);
  return found;
}

// The descriptor of the buffered file that the thread was working with. Its first field is the raw
// file, whose first field is the descriptor.
std::optional<int> descriptor_of_buffered_file(const Incident& incident) {
  cpython::Types& types = incident.stop.values().types();
  for (const Address word : incident.words(incident.native_depth())) {
    try {
      const cpython::Object file(word);
      if (!types.of(file).derives_from("_io._BufferedIOBase")) continue;
      const auto raw = cpython::read_body<cpython::Object>(types.python(), file);
      if (types.of(raw).derives_from("_io.FileIO"))
        return cpython::read_body<int>(types.python(), raw);
    } catch (const ReadError& error) {
      log::trace("a word is no buffered file: {}", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace

bool explain_busy_stream(const Incident& incident, std::vector<Finding>& findings) {
  constexpr auto kStreams =
      std::to_array<std::string_view>({"sys.stdin", "sys.stdout", "sys.stderr"});
  if (!contains(interpreters_complaint(findings), "possibly due to daemon threads")) return false;
  const auto descriptor = static_cast<size_t>(descriptor_of_buffered_file(incident).value_or(-1));
  Finding found = incident.finding(
      "daemon_thread",
      fmt::format("A daemon thread was still using {} at shutdown.",
                  descriptor < kStreams.size() ? kStreams.at(descriptor) : "a buffered file"),
      fmt::format("{} Or let it use os.read() or os.write(), which take no lock.", kStopTheThread));
  found.evidence.emplace_back(
      "It holds the file's lock, which Python needs to flush or close the file.");
  return put_first(std::move(found), findings);
}

bool explain_forced_exit(const Incident& incident, std::vector<Finding>& findings) {
  if (!runtime_in_shutdown(incident) || !is_left_behind(incident) ||
      find_kind(findings, "uncaught_exception") ||
      !is_exiting(incident.stop.process(), incident.thread))
    return false;
  const bool terminated =
      std::erase_if(findings, [](const Finding& each) { return each.kind == "terminate"; }) > 0;
  const bool swallowed =
      incident.aborted &&
      contains(incident.stop.process().c_runtime().abort_message(), "exception not rethrown");
  std::string_view effect = "ran cleanup code without the GIL";
  if (terminated) effect = "met a destructor or a noexcept function, which aborts";
  if (swallowed) effect = "met a catch (...) that did not throw again, which aborts";
  return put_first(
      thread_in_shutdown(incident, fmt::format("When it asked for the GIL, Python ended it with "
                                               "pthread_exit(). The unwinding {}.",
                                               effect)),
      findings);
}

bool explain_use_after_finalization(const Incident& incident, std::vector<Finding>& findings) {
  const auto runtime = runtime_in_shutdown(incident);
  if (!runtime || incident.thread.gil == GilUse::kHolds) return false;
  Process& process = incident.stop.process();
  const auto frames = incident.frames;
  const auto exit = std::ranges::find_if(frames, is_exit_frame);
  const bool in_handler = exit != frames.end();
  if (!in_handler && !runtime->interpreters.empty() && !is_left_behind(incident)) return false;
  const auto call = in_handler ? outermost_api_call(process, {frames.begin(), exit})
                               : innermost_api_call(process, frames);
  if (!call || (!in_handler && !call->caller)) return false;
  // The program's own main() is not to blame for a crash in the shutdown that it asked for.
  if (std::any_of(frames.data(), call->entry + 1, is_finalizing_frame) ||
      (!in_handler && call->entry->site->function.ends_with("Main")))
    return false;

  Finding found = incident.finding(
      "after_finalization",
      fmt::format("Python was used after it had shut down: {}.", call->text("an exit handler")),
      "Release Python objects earlier, as from atexit.register(), or leak them. Code that may run "
      "late can ask Py_IsInitialized().");
  if (in_handler) {
    found.evidence.emplace_back(
        "exit() ran it as a static destructor or an atexit() handler, after Py_Finalize().");
  } else if (is_left_behind(incident)) {
    found.evidence.push_back(
        fmt::format("Thread {} was still running at shutdown.", incident.thread.tid));
    found.remedy = kStopTheThread;
  }
  call->add_facts(found);
  return put_first(std::move(found), findings);
}

bool explain_thread_at_shutdown(const Incident& incident, std::vector<Finding>& findings) {
  if (!runtime_in_shutdown(incident) || !is_left_behind(incident) ||
      std::ranges::any_of(incident.frames, is_exit_frame))
    return false;
  const auto exiting = std::ranges::find_if(incident.stacks.threads, [](const ThreadStack& thread) {
    return std::ranges::any_of(thread.frames, is_exit_frame);
  });
  const bool is_in_exit = exiting != incident.stacks.threads.end();
  if (!is_in_exit && !was_started_by_python(incident.thread)) return false;
  Finding found = thread_in_shutdown(
      incident, is_in_exit ? fmt::format("Thread {} was in exit(), which destroys the static "
                                         "objects that other threads may still use.",
                                         exiting->tid)
                           : "Python was freeing the objects that it may still have used.");
  found.is_guess = true;
  return put_first(std::move(found), findings);
}

}  // namespace pyext::diagnose

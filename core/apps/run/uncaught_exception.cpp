#include "apps/run/uncaught_exception.h"

#include <cstdlib>

#include "inspect/diagnose/diagnose.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/live_state.h"
#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "inspect/values/traceback.h"
#include "packs/cuda/errors.h"
#include "support/environment.h"
#include "support/folders.h"

namespace pyext::run {
namespace {

std::optional<ProcessStacks> read_at_signal(Stop& stop, int tid,
                                            std::optional<size_t> locals_length) {
  ProcessStacks stacks = stop.read_stacks({tid, Detail::kNames, false});
  const Frame* hook =
      stacks.threads.empty() ? nullptr : diagnose::innermost_python(stacks.threads[0]);
  if (!hook || !diagnose::runs(*hook, "show_exception_to_pyext", "sitecustomize.py"))
    return std::nullopt;
  cpython::Types& types = stop.values().types();
  const cpython::Object exception = diagnose::variable(stop, *hook, "exception");
  const std::optional<Finding> gpu_error = cuda::explain_exception(stop, exception, tid);
  if (!gpu_error && !locals_length) return std::nullopt;
  // By its exit, a rank has lost the state of its framework.
  const diagnose::LiveState state(stacks.pid);
  ProcessStacks diagnosed = stop.read_stacks({std::nullopt, Detail::kNames});
  state.add_to(diagnosed);
  diagnose::complete(stop, diagnosed);
  stacks.role = diagnosed.role;
  stacks.parent = diagnosed.parent;
  stacks.time = diagnosed.time;
  stacks.notes.clear();
  ThreadStack traceback;
  traceback.frames = traceback_frames(stop, diagnose::variable(stop, *hook, "frames"),
                                      locals_length, stacks.notes);
  if (traceback.frames.empty()) return std::nullopt;
  traceback.tid = tid;
  traceback.name = stacks.threads[0].name;
  stacks.findings = {
      {.kind = "python_exception",
       .cause = fmt::format("An uncaught exception: {} raised {}.",
                            diagnose::place_of(*traceback.frames[0].site),
                            diagnose::text_of_object(stop, exception)),
       .tids = {tid},
       .facts = {{"type", types.of(exception).name}},
       .evidence = {fmt::format("The frames below are those of its traceback{}.",
                                locals_length ? ", with their variables as they are now" : "")}}};
  if (gpu_error) stacks.findings.insert(stacks.findings.begin(), *gpu_error);
  stacks.threads = {std::move(traceback)};
  return stacks;
}

}  // namespace

void ask_for_uncaught_exceptions() {
  const std::string others = environment("PYTHONPATH");
  const std::string path = share_folder() + "/startup" + (others.empty() ? "" : ":" + others);
  ::setenv("PYTHONPATH", path.c_str(), 1);
}

bool may_announce_exception(const siginfo_t& info) {
  return info.si_signo == SIGWINCH && info.si_code == SI_TKILL;
}

std::optional<ProcessStacks> read_uncaught_exception(int tid, BinaryCache& binaries,
                                                     std::optional<size_t> locals_length) {
  LiveProcess process(tid, LiveProcess::Traced{});
  Program program(process, binaries);
  std::optional<ProcessStacks> stacks;
  process.while_stopped([&] { stacks = read_at_signal(program.stop(), tid, locals_length); });
  return stacks;
}

}  // namespace pyext::run

#include "apps/run/leaving_rank.h"

#include <sys/syscall.h>

#include <algorithm>
#include <map>
#include <thread>

#include "apps/run/group_threads.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/pending_exception.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/job_role.h"
#include "inspect/diagnose/live_state.h"
#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "inspect/values/traceback.h"
#include "packs/cuda/errors.h"
#include "platform/linux/procfs.h"
#include "support/best_effort.h"

namespace pyext::run {
namespace {

// A healthy rank finishes the job's last collective within this time after the first one has.
constexpr auto kEndOfLastCollective = std::chrono::milliseconds(10);

// These end a program or a loop on purpose.
bool is_failure(Stop& stop, cpython::Object exception) {
  cpython::Types& types = stop.values().types();
  const cpython::Type& type = types.of(exception);
  if (type.derives_from("SystemExit")) {
    const cpython::Object code = types.own_attribute(exception, "code");
    return code && types.of(code).name != "NoneType" && diagnose::number_of(stop, code) != 0;
  }
  return type.derives_from("Exception") && !type.derives_from("StopIteration");
}

cpython::Object failure_of(Stop& stop, const cpython::Runtime& runtime) {
  if (runtime.phase != cpython::Phase::kRunning) return {};
  const cpython::Object exception =
      cpython::pending_exception(stop.values().types().python(), runtime);
  return exception && is_failure(stop, exception) ? exception : cpython::Object();
}

// Its main thread sleeps on a futex, and no thread of a group is at work or at its end.
bool sleeps_like_waiting_rank(int pid) {
  const auto call = procfs::system_call(pid, pid);
  if (!call || call->number != SYS_futex) return false;
  const auto sleeps = [&](int tid) {
    return (tid != pid && !has_group_thread_name(tid)) || procfs::status(pid, tid, "State") == "S";
  };
  return std::ranges::all_of(procfs::thread_ids(pid), sleeps) && has_group_threads(pid);
}

}  // namespace

LeavingRank read_leaving_rank(int pid, BinaryCache& binaries) {
  LiveProcess process(pid);
  Program program(process, binaries);
  Stop& stop = program.stop();
  LeavingRank rank{{.pid = pid, .host = host_name(), .command = procfs::arguments(pid)}};
  diagnose::LiveState(pid).add_to(rank.outline);
  rank.outline.role = diagnose::read_role(stop, rank.outline.notes);
  const cpython::Installation& installation = stop.installation();
  if (!installation.python) return rank;
  if (installation.version) rank.outline.python_version = installation.version->text();
  const cpython::Runtime runtime = cpython::read_runtime(*installation.python);
  rank.is_shutting_down = runtime.phase != cpython::Phase::kRunning;
  rank.is_failing = static_cast<bool>(failure_of(stop, runtime));
  return rank;
}

void add_pending_exception(ProcessStacks& stacks, BinaryCache& binaries,
                           std::optional<size_t> locals_length) {
  best_effort("read its exception", stacks.notes, [&] {
    LiveProcess process(stacks.pid);
    Program program(process, binaries);
    Stop& stop = program.stop();
    const cpython::Python& python = stop.values().types().python();
    const cpython::Object exception = failure_of(stop, cpython::read_runtime(python));
    if (!exception || stacks.threads.empty()) return;
    std::vector<Frame> frames =
        shown_frames(stop, cpython::raising_frames(python, exception), locals_length, stacks.notes);
    if (frames.empty()) return;
    ThreadStack& thread = stacks.threads[0];
    stacks.findings.insert(
        stacks.findings.begin(),
        {.kind = "python_exception",
         .cause = fmt::format("An exception: {} raised {}.", diagnose::place_of(*frames[0].site),
                              diagnose::text_of_object(stop, exception)),
         .tids = {thread.tid},
         .facts = {{"type", stop.values().types().of(exception).name}},
         .evidence = {
             "The process then left its job. The frames below are those of the traceback."}});
    if (auto gpu_error = cuda::explain_exception(stop, exception, thread.tid))
      stacks.findings.insert(stacks.findings.begin(), std::move(*gpu_error));
    static_cast<Stack&>(thread) = {std::move(frames)};
  });
}

bool any_rank_may_wait(std::vector<int> pids) {
  std::erase_if(pids, [](int pid) { return !sleeps_like_waiting_rank(pid); });
  if (pids.empty()) return false;
  std::map<int, uint64_t> wakings;
  for (const int pid : pids) wakings[pid] = procfs::wakings(pid, pid);
  std::this_thread::sleep_for(kEndOfLastCollective);
  return std::ranges::any_of(pids, [&](int pid) {
    return procfs::wakings(pid, pid) == wakings[pid] && sleeps_like_waiting_rank(pid);
  });
}

}  // namespace pyext::run

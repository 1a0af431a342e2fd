#include "apps/run/death_reader.h"

#include <algorithm>

#include "apps/run/group_threads.h"
#include "apps/run/job_reader.h"
#include "apps/run/victim_holders.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/diagnose/ending.h"
#include "inspect/diagnose/job_role.h"
#include "inspect/diagnose/live_state.h"
#include "inspect/report/paths.h"
#include "inspect/stack/library_path.h"
#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::run {
namespace {

// That takes about 400 bytes of stack, and a single Python frame takes over 1,300.
bool has_returned_from_main(int tid) {
  constexpr uint64_t kShallowStack = 768;
  const Address start = procfs::start_of_stack(tid);
  const auto registers = registers_of_tracee(tid);
  return start && registers && AddressRange{start - kShallowStack, start}.contains(registers->sp());
}

// This reads no native stack and no symbols.
bool is_within_python_code(const cpython::Python& python) {
  const cpython::Runtime runtime = cpython::read_runtime(python);
  if (runtime.phase != cpython::Phase::kRunning) return false;
  cpython::FrameReader reader(python);
  bool has_frames = false;
  for (const cpython::Interpreter& interpreter : runtime.interpreters) {
    for (const cpython::ThreadInfo& thread : interpreter.threads) {
      const std::vector<cpython::Frame> frames = reader.read(thread.address).frames;
      if (frames.empty()) continue;
      if (is_fork_launcher(frames[0].code->function, frames[0].code->file)) return false;
      has_frames = true;
    }
  }
  return has_frames;
}

// Tools such as type checkers end so, to save the time of a shutdown.
bool is_shortcut_of_library(const diagnose::ExitCall& call, const ThreadStack& thread) {
  if (!is_python(*call.caller)) return false;
  const auto is_compiled = [](const Frame& frame) { return frame.site->glue.empty(); };
  const std::span<const Frame> inner(thread.frames.data(), call.caller);
  return library_path(call.caller->site->file) || std::ranges::any_of(inner, is_compiled);
}

class DeathReader {
 public:
  DeathReader(const Ending& ending, BinaryCache& binaries, Detail detail,
              std::optional<size_t> locals_length)
      : ending_(ending),
        death_(ending.death),
        binaries_(binaries),
        detail_(detail),
        locals_length_(locals_length) {}

  DeathReading read() {
    if (death_.status == 0 && (has_returned_from_main(death_.tid) || !maps_python(death_.tid)))
      return {};
    if (death_.signal == SIGKILL) reaping_.emplace(death_.tid);
    std::string problem;
    try {
      read_process();
    } catch (const std::exception& error) {
      problem = error.what();
      log::debug("cannot read process {} as it ends: {}", ending_.pid, problem);
    }
    const bool is_due = reading_.report || death_.out_of_memory;
    if (is_due && !has_whole_stacks_ && reaping_ && reaping_->has_begun()) {
      reading_.report = without_stacks("the kernel had already taken its memory.", true);
    } else if (is_due && !reading_.report) {
      reading_.report = without_stacks(problem, false);
    }
    return std::move(reading_);
  }

 private:
  void read_process() {
    const Clock::time_point start = Clock::now();
    LiveProcess process(ending_.pid, LiveProcess::Traced{});
    Program program(process, binaries_);
    Stop& stop = program.stop();
    const cpython::Installation& installation = stop.installation();
    reading_.runs_python = installation.library != nullptr;
    if (!reading_.runs_python && !death_.out_of_memory) return;
    if (death_.status == 0 && !(installation.python && is_within_python_code(*installation.python)))
      return;
    process.while_stopped([&] {
      // Others wait for a victim's memory, so it is read once, and without DWARF.
      if (death_.out_of_memory) {
        reading_.report = explained(stop, Detail::kNames, locals_length_);
        has_whole_stacks_ = reaping_ && !reaping_->has_begun();
        if (reaping_ && has_whole_stacks_) add_holders(stop, *reaping_, start, *reading_.report);
      } else if (deserves_report(stop)) {
        reading_.report = explained(stop, detail_, locals_length_);
      }
    });
  }

  ProcessStacks stacks_of(Stop& stop, Detail detail, std::optional<size_t> locals_length) const {
    const diagnose::LiveState state(ending_.pid);
    ProcessStacks stacks =
        stop.read_stacks({.detail = detail, .selected_thread = death_.tid}, locals_length);
    state.add_to(stacks);
    stacks.death = death_;
    std::ranges::stable_partition(stacks.threads,
                                  [&](const ThreadStack& each) { return each.tid == death_.tid; });
    return stacks;
  }

  bool deserves_report(Stop& stop) {
    if (!death_.status && !ending_.may_be_routine && !ending_.hits_whole_job) return true;
    ProcessStacks stacks = stacks_of(stop, Detail::kNames, std::nullopt);
    const diagnose::Worker worker = diagnose::worker_kind(stop, stacks);
    // The process that owns a worker says enough. One that was just forked has no worker's frames.
    if (ending_.hits_whole_job)
      return has_group_threads(ending_.pid) ||
             (worker == diagnose::Worker::kNone &&
              (ending_.parent == 0 || !procfs::is_forked(ending_.pid)));
    const auto call = diagnose::abrupt_exit(stop, stacks);
    if (call &&
        (worker != diagnose::Worker::kNone || !is_shortcut_of_library(*call, stacks.threads[0])))
      return true;
    if (death_.status == 0) return false;
    diagnose::complete(stop, stacks);
    if (death_.status) {
      const bool has_cause = std::ranges::any_of(stacks.findings, [&](const Finding& each) {
        return each.tids.empty() || std::ranges::count(each.tids, death_.tid) > 0;
      });
      if (!has_cause) reading_.plain_exit = std::move(stacks);
      return has_cause;
    }
    // The owners of these processes end them with SIGTERM.
    const auto names_worker = [](const Finding& each) { return each.facts.contains("worker"); };
    return worker == diagnose::Worker::kInPoolTask ||
           std::ranges::any_of(stacks.findings, names_worker) || stacks.role.spawn_index ||
           diagnose::is_rank(stacks);
  }

  ProcessStacks explained(Stop& stop, Detail detail, std::optional<size_t> locals_length) const {
    ProcessStacks stacks = stacks_of(stop, detail, locals_length);
    diagnose::complete(stop, stacks);
    std::vector<Finding>& findings = stacks.findings;
    if (!death_.status) {
      findings.insert(findings.begin(), diagnose::explain_signal(&stop, stacks, ending_.origin));
    } else if (const auto call = diagnose::abrupt_exit(stop, stacks)) {
      // A deeper cause comes first. A finding of one sentence only says what the process was doing.
      const auto context = std::ranges::find_if(findings, [](const Finding& each) {
        return each.evidence.empty() && each.remedy.empty();
      });
      Finding exit = diagnose::explain_exit(stop, stacks, *call);
      // A tool that has reported an error ends the process as a matter of course.
      if (!diagnose::has_cause({findings.begin(), context}) || exit.facts.contains("lost_task"))
        findings.insert(context, std::move(exit));
    }
    return stacks;
  }

  ProcessStacks without_stacks(const std::string& problem, bool is_reaped) const {
    diagnose::SignalOrigin origin = ending_.origin;
    // That proves the kill, but the size may have been read after it had begun.
    if (auto& shortage = origin.shortage; is_reaped && shortage && shortage->is_guess)
      shortage = diagnose::MemoryShortage{shortage->cgroup, shortage->limit};
    ProcessStacks stacks{.pid = ending_.pid,
                         .host = host_name(),
                         .notes = {"Its stacks could not be read: " + problem},
                         .death = death_,
                         .parent = ending_.parent,
                         .time = diagnose::seconds_since_1970()};
    stacks.findings = {diagnose::explain_signal(nullptr, stacks, origin)};
    return stacks;
  }

  const Ending& ending_;
  const Death& death_;
  BinaryCache& binaries_;
  Detail detail_;
  std::optional<size_t> locals_length_;
  std::optional<Reaping> reaping_;
  bool has_whole_stacks_ = false;  // they were read before the kernel began to take the memory
  DeathReading reading_;
};

}  // namespace

DeathReading read_death(const Ending& ending, BinaryCache& binaries, Detail detail,
                        std::optional<size_t> locals_length) {
  return DeathReader(ending, binaries, detail, locals_length).read();
}

}  // namespace pyext::run

#include "inspect/diagnose/death.h"

#include <algorithm>
#include <csignal>

#include "inspect/diagnose/evidence.h"
#include "inspect/stack/library_path.h"
#include "platform/linux/procfs.h"
#include "platform/linux/ptrace_rights.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

// A child that a worker has forked by other means has the worker's frames too. But it is one
// generation further from the process that asked for the worker.
bool is_copy_of_worker(Stop& stop, int pid, const ThreadStack& thread, const Frame& bootstrap) {
  const bool has_server = python_frame(thread, "main", "multiprocessing/forkserver.py") != nullptr;
  for (int generations = has_server ? 3 : 2; generations > 0; --generations)
    pid = procfs::number(pid, pid, "PPid");
  return pid != 0 && number_of(stop, variable(stop, bootstrap, "self", "_parent_pid")) ==
                         procfs::innermost_id(pid, pid);
}

std::string sender_text(const Death& death) {
  if (death.sender == 0) return "a process in another pid namespace";
  return death.sender_name.empty()
             ? fmt::format("process {}, which has ended", death.sender)
             : fmt::format("process {} ({})", death.sender, death.sender_name);
}

// ", in f at file.py:3", or nothing.
std::string python_place(const ProcessStacks& stacks) {
  const ThreadStack* thread = dying_thread(stacks);
  const Frame* frame = thread ? innermost_python(*thread) : nullptr;
  return frame ? ", in " + place_of(*frame->site) : "";
}

Finding out_of_memory(const MemoryShortage& shortage) {
  Finding finding{"out_of_memory", "Out of memory: the kernel's OOM killer ended it"};
  finding.is_guess = shortage.is_guess;
  if (shortage.size != 0) {
    finding.cause += " at a size of " + memory_text(shortage.size);
    finding.facts["size"] = static_cast<int64_t>(shortage.size);
  }
  finding.cause += ".";
  if (shortage.limit != 0) finding.facts["limit"] = static_cast<int64_t>(shortage.limit);
  if (!shortage.cgroup.empty()) {
    finding.facts["cgroup"] = shortage.cgroup;
    // The true root has no limit, so this name is that of a container's own cgroup.
    const std::string owner =
        shortage.cgroup == "/" ? "Its container" : "The cgroup " + shortage.cgroup;
    finding.evidence = {
        fmt::format("{} had reached its limit of {}.", owner, memory_text(shortage.limit))};
    finding.remedy =
        "Use less memory or fewer workers, or raise the limit of the container or job.";
  } else {
    finding.evidence = {
        shortage.limit != 0
            ? fmt::format("The machine had used up its {} of memory.", memory_text(shortage.limit))
            : "pyext cannot see which limit was reached. The kernel's log names it."};
    finding.remedy = "Use less memory or fewer workers, or give the job more memory.";
  }
  if (shortage.size != 0 && shortage.size < shortage.limit / 2)
    finding.evidence.emplace_back(
        "Most of that is in other processes, or in files as in /dev/shm.");
  return finding;
}

Finding killed_from_outside(const SignalOrigin& origin) {
  if (origin.cpu_limit != 0) {
    return {
        .kind = "killed",
        .cause = fmt::format("The kernel killed it, as it had used up its {} of processor time.",
                             count_of(origin.cpu_limit, "second")),
        .facts = {{"cpu_limit", static_cast<int64_t>(origin.cpu_limit)}},
        .remedy = "`ulimit -t` sets that limit."};
  }
  Finding finding{"killed", "Another process killed it with SIGKILL."};
  finding.evidence = {
      "The kernel does not record who sends that signal. It has counted no OOM kill."};
  if (origin.warning) {
    finding.evidence.push_back(fmt::format("{:.1f} seconds earlier it had got SIGTERM from {}.",
                                           origin.seconds_since_warning,
                                           sender_text(*origin.warning)));
    finding.remedy = "End sooner after SIGTERM, or ask that sender for more time.";
  } else {
    finding.remedy =
        "Unless the job itself kills its processes, look in the logs of the scheduler, and of "
        "memory monitors such as systemd-oomd.";
  }
  return finding;
}

Finding cause_of_signal(const ProcessStacks& stacks, const Death& death,
                        const SignalOrigin& origin) {
  if (origin.shortage) return out_of_memory(*origin.shortage);
  const std::string kind = death.signal == SIGKILL ? "killed" : "terminated";
  const std::string name = signal_name(death.signal);
  if (death.signal == SIGPIPE && death.sender == stacks.pid) {
    return {.kind = kind,
            .cause = fmt::format(
                "It got SIGPIPE as it wrote to a pipe or socket whose other end was closed{}.",
                python_place(stacks)),
            .remedy =
                "Python ignores that signal and raises BrokenPipeError. Look for the code that has "
                "set it to SIG_DFL."};
  }
  if (death.sender == stacks.pid)
    return {kind, fmt::format("It sent itself {}{}.", name, python_place(stacks))};
  if (death.signal == SIGKILL) return killed_from_outside(origin);
  if (!origin.from_kernel)
    return {kind, fmt::format("It got {} from {}.", name, sender_text(death))};
  Finding finding{kind, fmt::format("It got {} from the kernel.", name)};
  if (death.signal == SIGHUP) {
    finding.cause = "It got SIGHUP, as its terminal was closed.";
    finding.remedy = "Start it with nohup, or in tmux.";
  } else if (death.signal == SIGALRM || death.signal == SIGVTALRM || death.signal == SIGPROF) {
    finding.cause = fmt::format("Its own timer ran out, and it has no handler for {}.", name);
  }
  return finding;
}

Finding completed(Finding finding, Stop* stop, const ProcessStacks& stacks) {
  finding.tids = {stacks.death.value_or(Death{}).tid};
  if (stop && worker_kind(*stop, stacks) == Worker::kInPoolTask) {
    finding.facts["lost_task"] = int64_t{1};
    finding.evidence.emplace_back(
        "It was running a task of a multiprocessing.Pool. The task is lost, and the pool will wait "
        "for its result for ever.");
    finding.remedy += finding.remedy.empty() ? "" : " ";
    finding.remedy +=
        "A concurrent.futures.ProcessPoolExecutor raises an error instead of waiting.";
  }
  return finding;
}

bool is_exit_function(const Frame& frame) {
  const std::string& name = frame.site->function;
  return name == "exit" || name == "quick_exit";
}

// The function that Python called. The one that calls exit() often says less, as it may belong to
// a language's runtime.
const Frame* entry_to_library(std::span<const Frame> frames) {
  const Frame* entry = nullptr;
  for (const Frame& frame : frames) {
    if (is_python(frame) || frame.site->glue == kInterpreterGlue) break;
    if (frame.site->glue.empty() && !frame.site->function.empty()) entry = &frame;
  }
  return entry;
}

Finding native_exit(const ThreadStack& thread, const Frame& caller, const std::string& called) {
  const Site& site = *caller.site;
  const Frame* entry = entry_to_library({&caller, thread.frames.data() + thread.frames.size()});
  const Frame* python = innermost_python(thread);
  if (!entry && python && !site.glue.empty())
    return {"exit", fmt::format("{} called the C library's {}.", place_of(*python->site), called)};
  Finding finding{.kind = "exit",
                  .cause = fmt::format("Native code ended the process: {} called {}.",
                                       place_and_library(site), called),
                  .facts = {{"library", site.module}},
                  .remedy =
                      "Python cannot catch this. Look for the library's own message, and check the "
                      "call's arguments."};
  if (!site.function.empty()) finding.facts["function"] = site.function;
  if (python) {
    finding.evidence = {fmt::format("{} was in a call{}, which never returned.",
                                    place_of(*python->site),
                                    entry ? " of " + place_and_library(*entry->site) : "")};
  }
  return finding;
}

}  // namespace

std::string memory_text(uint64_t bytes) {
  constexpr double kMebibyte = 1 << 20;
  const double mebibytes = static_cast<double>(bytes) / kMebibyte;
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

const Frame* own_python_frame(const ThreadStack& thread, std::string_view function,
                              std::string_view file) {
  const auto frames = frames_since_fork(thread.frames);
  const auto found =
      std::ranges::find_if(frames, [&](const Frame& each) { return runs(each, function, file); });
  return found == frames.end() ? nullptr : &*found;
}

Worker worker_kind(Stop& stop, const ProcessStacks& stacks) {
  for (const ThreadStack& thread : stacks.threads) {
    const Frame* bootstrap = own_python_frame(thread, "_bootstrap", "multiprocessing/process.py");
    if (!bootstrap || is_copy_of_worker(stop, stacks.pid, thread, *bootstrap)) continue;
    const Frame* loop = own_python_frame(thread, "worker", "multiprocessing/pool.py");
    // The task's number is None between tasks.
    return loop && number_of(stop, variable(stop, *loop, "job")) ? Worker::kInPoolTask
                                                                 : Worker::kPlain;
  }
  return Worker::kNone;
}

std::optional<ExitCall> abrupt_exit(Stop& stop, const ProcessStacks& stacks) {
  const ThreadStack* thread = dying_thread(stacks);
  if (!thread || !stacks.death || !stacks.death->status) return std::nullopt;
  const auto frames = frames_since_fork(thread->frames);
  const auto caller = std::ranges::find_if(
      frames, [](const Frame& frame) { return frame.site->glue != kRuntimeGlue; });
  if (caller == frames.end()) return std::nullopt;
  const auto function = std::find_if(frames.begin(), caller, is_exit_function);
  const bool by_interpreter = is_python(*caller) || caller->site->glue == kInterpreterGlue;
  const auto python = std::ranges::find_if(frames, is_python);
  if (python == frames.end()) {
    // A library's own thread can end the process too, while the main thread runs Python.
    const auto main = std::ranges::find(stacks.threads, stacks.pid, &ThreadStack::tid);
    if (by_interpreter || thread->tid == stacks.pid || main == stacks.threads.end() ||
        !innermost_python(*main))
      return std::nullopt;
  }
  if (function != caller) return ExitCall{function->site->function, &*caller};
  const Worker worker = worker_kind(stop, stacks);
  // _exit() is how a forked child ends. gVisor does not show which processes are such children.
  if (worker == Worker::kNone && (procfs::is_forked(stacks.pid) || is_gvisor()))
    return std::nullopt;
  if (!by_interpreter) return ExitCall{"_exit", &*caller};
  if (stacks.death->status == 0 && worker != Worker::kInPoolTask) return std::nullopt;
  return ExitCall{"os._exit", &*python};
}

Finding explain_signal(Stop* stop, const ProcessStacks& stacks, const SignalOrigin& origin) {
  return completed(cause_of_signal(stacks, stacks.death.value_or(Death{}), origin), stop, stacks);
}

Finding explain_exit(Stop& stop, const ProcessStacks& stacks, const ExitCall& call) {
  const int status = stacks.death.value_or(Death{}).status.value_or(0);
  const std::string called = fmt::format("{}({})", call.function, status);
  Finding finding =
      is_python(*call.caller)
          ? Finding{.kind = "exit",
                    .cause = fmt::format("{} called {}.", place_of(*call.caller->site), called),
                    .remedy =
                        "That skips all handlers and prints nothing. Raise an exception instead."}
          : native_exit(*dying_thread(stacks), *call.caller, called);
  finding.facts["status"] = int64_t{status};
  if (status == 0)
    finding.evidence.emplace_back(
        "The status says success, but the rest of the program did not run.");
  return completed(std::move(finding), &stop, stacks);
}

}  // namespace pyext::diagnose

#include "inspect/diagnose/hangs/job_deadlock.h"

#include <algorithm>
#include <set>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/wait_graph.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

// One thread that waits. A process that was not dumped has no stacks.
struct Waiter {
  int pid = 0;
  const KernelWait* kernel = nullptr;  // null if it needs the GIL
  const ProcessStacks* process = nullptr;
  const ThreadStack* stack = nullptr;

  bool is(KernelWait::Kind kind) const { return kernel && kernel->kind == kind; }
  bool is_within_process() const { return !kernel || kernel->releasers.empty(); }
  bool runs_code_of(std::string_view file) const {
    return stack && std::ranges::any_of(stack->frames, [&](const Frame& frame) {
             return frame.site->file.ends_with(file);
           });
  }
};

std::string process_name(int pid) {
  return fmt::format("process {} ({})", pid, procfs::name(pid, pid));
}

std::string processes_text(const std::vector<int>& pids, int own) {
  constexpr size_t kMostNamed = 3;
  if (pids.size() > kMostNamed) return fmt::format("these {} processes", pids.size());
  std::vector<std::string> names;
  names.reserve(pids.size());
  for (const int pid : pids) names.push_back(pid == own ? "its own process" : process_name(pid));
  return list_of(names);
}

std::string channel_text(const Waiter& waiter) {
  constexpr auto kStreams = std::to_array<std::string_view>({"input", "output", "error"});
  const KernelWait& wait = *waiter.kernel;
  const std::string_view kind = wait.file.starts_with("pipe") ? "pipe" : "socket";
  if (wait.descriptor < 0) return "any of several pipes";
  if (std::cmp_less(wait.descriptor, kStreams.size()))
    return fmt::format("the {} of its standard {}", kind,
                       kStreams.at(static_cast<size_t>(wait.descriptor)));
  if (waiter.runs_code_of("/multiprocessing/queues.py"))
    return "the pipe of a multiprocessing queue";
  if (waiter.runs_code_of("/multiprocessing/connection.py")) return "a multiprocessing pipe";
  return fmt::format("a {} (descriptor {})", kind, wait.descriptor);
}

std::string awaited_in_job(const Waiter& waiter) {
  if (waiter.is_within_process()) return awaited_text(*waiter.process, *waiter.stack);
  const KernelWait& wait = *waiter.kernel;
  const std::string others = processes_text(wait.releasers, waiter.pid);
  switch (wait.kind) {
    case KernelWait::Kind::kChild:
      return wait.releasers.size() == 1 ? fmt::format("its child, {}, to end", others)
                                        : "one of its children to end";
    case KernelWait::Kind::kRead:
      return fmt::format("data in {}, which only {} can write to", channel_text(waiter), others);
    case KernelWait::Kind::kWrite:
      return fmt::format("room in {}, which is full and which only {} can read",
                         channel_text(waiter), others);
    case KernelWait::Kind::kFileLock:
      return fmt::format("the lock on {}, which is held by {}", wait.file, others);
    default:
      return fmt::format("{}, which only {} can release", waiter.stack->wait->thing, others);
  }
}

class JobJudge {
 public:
  JobJudge(std::span<ProcessStacks> processes, const KernelWaits& kernel) : kernel_(kernel) {
    std::map<int, const ThreadStack*> stacks;
    for (ProcessStacks& process : processes) {
      processes_[process.pid] = &process;
      for (const ThreadStack& thread : process.threads) stacks[thread.tid] = &thread;
    }
    for (const auto& [pid, tids] : kernel.threads) {
      graph_.add_process(pid, tids);
      for (const int tid : tids) add_thread(pid, tid, tid != 0 ? stacks[tid] : nullptr);
    }
  }

  void judge() {
    std::set<int> explained;
    for (const std::vector<int>& tids : graph_.knots()) {
      std::vector<Waiter> knot;
      knot.reserve(tids.size());
      for (const int tid : tids) knot.push_back(waiters_.at(tid));
      if (add_finding(knot)) explained.insert(tids.begin(), tids.end());
    }
    // A reader that is only slow looks the same.
    for (const auto& [tid, waiter] : waiters_) {
      if (waiter.is(KernelWait::Kind::kWrite) && waiter.stack && !explained.contains(tid))
        processes_.at(waiter.pid)
            ->notes.push_back(fmt::format("Thread {} waits for {}.",
                                          thread_label(tid, waiter.stack->name),
                                          awaited_in_job(waiter)));
    }
  }

 private:
  void add_thread(int pid, int tid, const ThreadStack* stack) {
    Waiter waiter{pid, nullptr, stack ? processes_.at(pid) : nullptr, stack};
    const Wait* known = stack ? stack->wait.get() : nullptr;
    const auto found = kernel_.waits.find(tid);
    if (found != kernel_.waits.end() && found->second.slept_through) waiter.kernel = &found->second;
    if (!waiter.kernel || waiter.is(KernelWait::Kind::kFutex)) {
      const bool is_same_wait =
          known && waiter.kernel && stack->registers.sp() == waiter.kernel->call.sp &&
          stack->registers.system_call_argument(0) == waiter.kernel->call.arguments[0] &&
          (known->releaser == Wait::Releaser::kAnyProcess) != waiter.is_within_process();
      if (known && known->is(Wait::Kind::kGil) && gil_holder_sleeps(*known)) {
        waiter.kernel = nullptr;
      } else if (!is_same_wait) {
        return;
      }
    }
    graph_.add_wait_for_processes(
        tid, waiter.is_within_process() ? std::vector{pid} : waiter.kernel->releasers);
    waiters_[tid] = waiter;
  }

  // Whether the holder of the GIL stood in one system call both at the look and in its stack.
  bool gil_holder_sleeps(const Wait& for_gil) const {
    const auto holder = kernel_.waits.find(for_gil.owners[0]);
    if (holder == kernel_.waits.end()) return false;
    const auto& threads = processes_.at(holder->second.pid)->threads;
    return std::ranges::find(threads, holder->first, &ThreadStack::tid)->registers.sp() ==
           holder->second.call.sp;
  }

  bool add_finding(std::vector<Waiter>& knot) {
    // The waits that say most come first.
    std::ranges::stable_sort(knot, {}, [](const Waiter& each) {
      const bool is_main = each.stack && each.stack->tid == each.pid;
      return std::tuple(!each.is(KernelWait::Kind::kWrite), !each.is(KernelWait::Kind::kFileLock),
                        !is_main, each.is_within_process());
    });
    Finding finding{std::string(kDeadlock)};
    for (const Waiter& each : knot) {
      if (std::ranges::count(finding.pids, each.pid) == 0) finding.pids.push_back(each.pid);
    }
    std::ranges::stable_partition(finding.pids, [&](int pid) { return processes_.contains(pid); });
    const auto has_own_deadlock = [](const Waiter& each) {
      return each.process &&
             std::ranges::count(each.process->findings, kDeadlock, &Finding::kind) > 0;
    };
    if (!processes_.contains(finding.pids[0]) ||
        std::ranges::all_of(knot, &Waiter::is_within_process) ||
        std::ranges::any_of(knot, has_own_deadlock))
      return false;
    ProcessStacks& carrier = *processes_.at(finding.pids[0]);
    if (may_await_a_signal(knot)) {
      carrier.notes.push_back(
          fmt::format("Every thread of {} waits with no time limit. Only a signal, for which there "
                      "is a handler, can wake one.",
                      processes_text(finding.pids, 0)));
      return false;
    }
    WaitSentences sentences;
    for (const Waiter& each : knot) {
      const bool is_alone = kernel_.threads.at(each.pid).size() == 1;
      if (each.stack && each.pid == carrier.pid) finding.tids.push_back(each.stack->tid);
      const std::string who =
          is_alone || !each.stack
              ? process_name(each.pid)
              : fmt::format("{} of process {}", thread_text(*each.stack), each.pid);
      sentences.add(who, each.stack ? own_place(*each.stack) : "", awaited_in_job(each));
    }
    finding.evidence = sentences.lines();
    conclude(knot, finding);
    carrier.findings.push_back(std::move(finding));
    return true;
  }

  // A full pipe or a file lock is no place to sleep on purpose, unless another thread does.
  static bool may_await_a_signal(const std::vector<Waiter>& knot) {
    const bool is_blocked = std::ranges::any_of(knot, [](const Waiter& each) {
      return each.is(KernelWait::Kind::kWrite) || each.is(KernelWait::Kind::kFileLock);
    });
    return std::ranges::all_of(knot, [](const Waiter& each) { return each.kernel != nullptr; }) &&
           std::ranges::any_of(knot, [&](const Waiter& each) {
             const Wait* wait = each.stack ? each.stack->wait.get() : nullptr;
             return (wait && wait->signal == Wait::Signal::kCanEndIt) ||
                    (!is_blocked && procfs::catches_requests(each.pid));
           });
  }

  static void conclude(const std::vector<Waiter>& knot, Finding& finding) {
    const auto say = [&](std::string_view pattern, std::string_view cause,
                         std::string_view remedy) {
      finding.facts["pattern"] = std::string(pattern);
      finding.cause = fmt::format("A deadlock: {}.", cause);
      finding.remedy = remedy;
    };
    const auto any = [&](auto test) { return std::ranges::any_of(knot, test); };
    const Waiter& first = knot.front();
    const std::string no_thread =
        finding.pids.size() == 1
            ? fmt::format("no thread of {} can run", process_name(first.pid))
            : fmt::format("{} processes wait for each other", finding.pids.size());
    if (any([](const Waiter& each) { return !each.kernel; })) {
      say("gil",
          "a thread holds the GIL while it waits in a system call, and the threads that could end "
          "that wait need the GIL",
          kGilRemedy);
    } else if (first.is(KernelWait::Kind::kWrite)) {
      say("full_pipe",
          fmt::format("{} cannot write to {}, which is full and which nobody reads",
                      process_name(first.pid), channel_text(first)),
          first.runs_code_of("/multiprocessing/connection.py")
              ? "Take everything that a process has sent before joining it. To drop what is left "
                "in "
                "a Queue at exit, call its cancel_join_thread()."
              : "Read the pipe while waiting, as Popen.communicate() does, or send that output to "
                "a file or to DEVNULL.");
    } else if (first.is(KernelWait::Kind::kFileLock)) {
      say("file_lock", fmt::format("{}, through the lock on {}", no_thread, first.kernel->file),
          "Take file locks in one order, and release them before waiting for a process that needs "
          "them. A child inherits an flock with the descriptor.");
    } else if (any([](const Waiter& each) {
                 return each.stack && each.stack->tid == each.pid && each.is_within_process() &&
                        each.runs_code_of("/multiprocessing/pool.py");
               })) {
      say("lost_task", "a multiprocessing.Pool waits for a result that no worker can deliver",
          "A Pool loses the task of a worker that dies, and waits for ever. `pyext run` reports "
          "such a death, and ProcessPoolExecutor raises an error.");
      // Of the idle workers, one reads the queue, and holds its lock meanwhile.
      if (any([](const Waiter& each) {
            return each.is(KernelWait::Kind::kFutex) && !each.is_within_process();
          }) &&
          !any([](const Waiter& each) {
            return each.is(KernelWait::Kind::kRead) &&
                   each.runs_code_of("/multiprocessing/queues.py");
          }))
        finding.evidence.emplace_back(
            "No worker is using the queue whose lock they wait for, so the worker that held it has "
            "died.");
    } else if (any([](const Waiter& each) { return each.is(KernelWait::Kind::kRead); })) {
      say("empty_pipe", no_thread + ", and nothing will arrive in a pipe",
          "A reader sees the end of a pipe only when every process has closed its writing end. "
          "Close unused ends, or look for a sender that has died.");
    } else {
      say("no_thread_can_run", no_thread,
          "Look for a process that died or left while it held a lock, or before it had set an "
          "event.");
    }
  }

  const KernelWaits& kernel_;
  std::map<int, ProcessStacks*> processes_;
  std::map<int, Waiter> waiters_;  // by thread
  WaitGraph graph_;
};

}  // namespace

void add_job_deadlocks(std::span<ProcessStacks> processes, const KernelWaits& kernel) {
  JobJudge(processes, kernel).judge();
}

}  // namespace pyext::diagnose

#include "inspect/diagnose/hangs/job_deadlock.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "inspect/diagnose/hangs/job_text.h"
#include "inspect/diagnose/hangs/wait_graph.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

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
    Waiter waiter{pid, nullptr, stack ? processes_.at(pid) : nullptr, stack,
                  kernel_.threads.at(pid).size() == 1};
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
                        is_idle_helper(each), !is_main, each.is_within_process());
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
    for (const Waiter& each : knot) {
      if (each.stack && each.pid == carrier.pid) finding.tids.push_back(each.stack->tid);
    }
    describe_job_knot(knot, finding);
    carrier.findings.push_back(std::move(finding));
    return true;
  }

  // A program such as `sort` has handlers only to clean up.
  static bool is_filter(const Waiter& each) {
    return each.is(KernelWait::Kind::kRead) && each.kernel->descriptor == STDIN_FILENO &&
           (!each.process || each.process->python_version.empty());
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
                    (!is_blocked && !is_filter(each) && procfs::catches_requests(each.pid));
           });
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

#include "inspect/diagnose/hangs/kernel_waits.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <set>

#include "inspect/diagnose/hangs/wait_graph.h"
#include "platform/linux/open_files.h"
#include "support/file.h"
#include "support/interrupt.h"

namespace pyext::diagnose {
namespace {

using Kind = KernelWait::Kind;

int as_int(Address argument) {
  return static_cast<int>(argument.value());
}

class KernelWaitReader {
 public:
  KernelWaits read(const std::vector<int>& pids) {
    std::map<int, uint64_t> wakings;
    for (const int pid : pids) {
      children_[procfs::number(pid, pid, "PPid")].push_back(pid);
      for (const int tid : result_.threads[pid] = procfs::thread_ids(pid))
        wakings[tid] = procfs::wakings(pid, tid);
    }
    for (const auto& [pid, tids] : result_.threads) {
      check_interrupt_now();
      for (const int tid : tids) add_wait(pid, tid);
    }
    add_releasers(pids);
    // It is rare that a process outside the job shares a pipe with it, and slow to find out.
    if (looks_stuck()) {
      std::vector<int> others = procfs::process_ids();
      std::erase_if(others, [&](int pid) { return result_.threads.contains(pid); });
      add_releasers(others);
    }
    std::erase_if(result_.waits, [&](const auto& each) { return is_out_of_sight(each.first); });
    for (auto& [tid, wait] : result_.waits)
      wait.slept_through = procfs::status(wait.pid, tid, "State") == "S" &&
                           procfs::wakings(wait.pid, tid) == wakings[tid];
    for (auto& [pid, tids] : result_.threads) {
      if (procfs::thread_ids(pid) != tids)
        tids.push_back(0);  // which stands for a thread that can run
    }
    return std::move(result_);
  }

 private:
  void add_wait(int pid, int tid) {
    const auto call = procfs::system_call(pid, tid);
    if (!call) return;
    KernelWait wait{.pid = pid, .call = *call};
    std::vector<FileUse> needs;
    if (!classify(wait, needs)) return;
    if (!needs.empty()) needs_[tid] = std::move(needs);
    result_.waits[tid] = std::move(wait);
  }

  // False for a call that may end by itself, or from outside the job.
  bool classify(KernelWait& wait, std::vector<FileUse>& needs) {
    const auto& arguments = wait.call.arguments;
    switch (wait.call.number) {
      case SYS_futex:
        if ((as_int(arguments[1]) & FUTEX_PRIVATE_FLAG) != 0) return true;
        if (const auto shared = files_.mapped_at(wait.pid, arguments[0])) needs.push_back(*shared);
        return true;
      case SYS_wait4:
        return for_child(wait, as_int(arguments[0]));
      case SYS_waitid:
        if (as_int(arguments[0]) == P_PID) return for_child(wait, as_int(arguments[1]));
        return as_int(arguments[0]) == P_ALL && for_child(wait, -1);
      case SYS_read:
      case SYS_readv:
        return for_channel(wait, Kind::kRead, as_int(arguments[0]), needs);
      case SYS_write:
      case SYS_writev:
        return for_channel(wait, Kind::kWrite, as_int(arguments[0]), needs);
      case SYS_fcntl:
        return (as_int(arguments[1]) == F_SETLKW || as_int(arguments[1]) == F_OFD_SETLKW) &&
               for_file_lock(wait, needs);
      case SYS_flock:
        return for_file_lock(wait, needs);
      case SYS_ppoll:
        return !arguments[2] && for_poll(wait, needs);
#ifdef SYS_poll
      case SYS_poll:
      case SYS_restart_syscall:  // A poll goes on as this call after any stop, with the same
                                 // arguments.
        return as_int(arguments[2]) < 0 && for_poll(wait, needs);
#endif
      default:
        return false;
    }
  }

  // `id` is one of the waiter's pid namespace, or -1 for any child.
  bool for_child(KernelWait& wait, int id) {
    wait.kind = Kind::kChild;
    for (const int child : children_[wait.pid]) {
      if (id == -1 || procfs::innermost_id(child, child) == id) wait.releasers.push_back(child);
    }
    return !wait.releasers.empty();
  }

  static bool for_channel(KernelWait& wait, Kind kind, int descriptor,
                          std::vector<FileUse>& needs) {
    const auto other_end = other_end_of(wait.pid, descriptor, kind == Kind::kRead);
    if (!other_end) return false;
    wait.kind = kind;
    wait.descriptor = needs.empty() ? descriptor : -1;
    wait.file = other_end->name;
    needs.push_back(*other_end);
    return true;
  }

  static bool for_poll(KernelWait& wait, std::vector<FileUse>& needs) {
    constexpr uint64_t kMostPolled = 1024;
    const uint64_t count = wait.call.arguments[1].value();
    const auto memory = File::try_open(procfs::thread_file(wait.pid, wait.pid, "mem"));
    if (count == 0 || count > kMostPolled || !memory) return false;
    std::vector<pollfd> polled(count);
    if (memory->read(wait.call.arguments[0].value(), std::as_writable_bytes(std::span(polled))) !=
        count * sizeof(pollfd))
      return false;
    return std::ranges::all_of(polled, [&](const pollfd& each) {
      return for_channel(wait, (each.events & POLLOUT) != 0 ? Kind::kWrite : Kind::kRead, each.fd,
                         needs);
    });
  }

  static bool for_file_lock(KernelWait& wait, std::vector<FileUse>& needs) {
    const auto lock = lock_on(wait.pid, as_int(wait.call.arguments[0]));
    if (!lock) return false;
    wait.kind = Kind::kFileLock;
    wait.file = lock->name;
    needs.push_back(*lock);
    return true;
  }

  void add_releasers(const std::vector<int>& pids) {
    for (const auto& [tid, needs] : needs_) {
      check_interrupt_now();
      for (const int pid : pids) {
        std::vector<FileUse> found;
        std::ranges::copy_if(needs, std::back_inserter(found),
                             [&](const FileUse& need) { return files_.has(pid, need); });
        if (!found.empty()) result_.waits.at(tid).releasers.push_back(pid);
        seen_.insert(found.begin(), found.end());
      }
    }
  }

  // Whether a process that pyext cannot see must have the other end of a file that it waits for.
  bool is_out_of_sight(int tid) const {
    return needs_.contains(tid) && !std::ranges::all_of(needs_.at(tid), [&](const FileUse& need) {
             return seen_.contains(need);
           });
  }

  // As if no futex had a time limit.
  bool looks_stuck() const {
    WaitGraph graph;
    for (const auto& [pid, tids] : result_.threads) graph.add_process(pid, tids);
    for (const auto& [tid, wait] : result_.waits) {
      if (wait.kind == Kind::kWrite) return true;
      if (is_out_of_sight(tid)) continue;
      graph.add_wait_for_processes(tid,
                                   wait.releasers.empty() ? std::vector{wait.pid} : wait.releasers);
    }
    return !needs_.empty() && !graph.knots().empty();
  }

  KernelWaits result_;
  OpenFiles files_;
  std::map<int, std::vector<int>> children_;
  std::map<int, std::vector<FileUse>> needs_;  // by thread: any one of these uses can end its wait
  std::set<FileUse> seen_;                     // those that some process was found to have
};

}  // namespace

KernelWaits read_kernel_waits(const std::vector<int>& pids) {
  return KernelWaitReader().read(pids);
}

}  // namespace pyext::diagnose

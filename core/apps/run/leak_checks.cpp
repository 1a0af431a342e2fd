#include "apps/run/leak_checks.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "packs/sanitizers/leak_check.h"
#include "platform/linux/pause.h"
#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"

namespace pyext::run {
namespace {

bool starts_untraced_task(int tid) {
  const auto call = procfs::system_call(tid, tid);
  return call && call->number == SYS_clone && (call->arguments[0].value() & CLONE_UNTRACED) != 0;
}

void detach_all(int pid) {
  with_ending_tracee_paused(pid, [](const PausedThreads& threads) {
    for (const auto& [tid, registers] : threads) {
      const auto stop = wait_for_event(P_PID, tid, WSTOPPED | WNOHANG | WNOWAIT | __WALL);
      // A larger status is that of an event or a system call.
      const int signal =
          stop && stop->si_pid == tid && stop->si_status < NSIG ? stop->si_status : 0;
      ::ptrace(PTRACE_DETACH, tid, 0, long{signal});
    }
  });
}

}  // namespace

bool LeakChecks::on_program(int pid) {
  forget(pid);
  return sanitizers::will_check_leaks(pid) && watched_.insert(pid).second;
}

void LeakChecks::on_fork(int parent, int child) {
  if (watched_.empty() || !watched_.contains(procfs::process_of(parent))) return;
  watched_.insert(child);
  // The child's first stop may have been handled already.
  ::ptrace(PTRACE_INTERRUPT, child, 0, 0);
}

void LeakChecks::resume(int tid, int signal) const {
  ::ptrace(watched_.contains(tid) ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, long{signal});
}

bool LeakChecks::on_system_call(int tid) {
  if (!starts_untraced_task(tid)) {
    resume(tid, 0);
    return false;
  }
  forget(tid);
  detach_all(tid);
  return true;
}

}  // namespace pyext::run

#include "platform/linux/debug_registers.h"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>
#include <cstddef>
#include <set>
#include <thread>

#include "platform/linux/procfs.h"

namespace pyext {
namespace {

using Clock = std::chrono::steady_clock;

// The thread has been seized and interrupted.
void clear_and_detach(int tid) {
  int status = 0;
  if (::waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status)) return;
#if defined(__x86_64__)
  constexpr size_t kControlRegister = offsetof(user, u_debugreg) + (7 * sizeof(long));
  ::ptrace(PTRACE_POKEUSER, tid, kControlRegister, 0);
#endif
  // The interrupt's stop comes before a SIGTRAP that is pending, so the thread goes on to that.
  while (status >> 16 != 0 && procfs::has_signal(tid, "SigPnd", SIGTRAP)) {
    ::ptrace(PTRACE_CONT, tid, 0, 0);
    if (::waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status)) return;
  }
  siginfo_t info{};
  ::ptrace(PTRACE_GETSIGINFO, tid, 0, &info);
  constexpr int kHardwareTrap = 4;  // TRAP_HWBKPT, which glibc 2.28's headers lack
  const bool is_hit = info.si_signo == SIGTRAP && info.si_code == kHardwareTrap;
  ::ptrace(PTRACE_DETACH, tid, 0, status >> 16 != 0 || is_hit ? 0 : WSTOPSIG(status));
}

}  // namespace

void clear_watchpoints(int pid, int tracer, std::chrono::seconds patience) {
  // A thread can meet a watchpoint as soon as it is let go, so at first there is no pause.
  constexpr std::chrono::milliseconds kEagerTime{500};
  const Clock::time_point start = Clock::now();
  std::set<int> waiting;
  for (const int tid : procfs::thread_ids(pid)) waiting.insert(tid);
  std::vector<int> seized;
  bool is_let_go = false;
  while (!waiting.empty() && Clock::now() - start < patience) {
    std::erase_if(waiting, [&](int tid) {
      if (::ptrace(PTRACE_SEIZE, tid, 0, 0) != 0) return errno != EPERM;
      seized.push_back(tid);
      return true;
    });
    if (waiting.empty() || Clock::now() - start < kEagerTime) continue;
    if (is_let_go) break;
    // The threads get one more try after that.
    is_let_go = !seized.empty() || tracer == 0 || procfs::tracer_of(pid) != tracer;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  for (const int tid : seized) ::ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  for (const int tid : seized) clear_and_detach(tid);
}

}  // namespace pyext

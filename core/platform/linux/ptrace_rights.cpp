#include "platform/linux/ptrace_rights.h"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>

#include "platform/linux/procfs.h"
#include "support/error.h"
#include "support/file.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext {
namespace {

bool try_watchpoint() {
#if defined(__x86_64__)
  static volatile char watched = 0;
  const int child = ::fork();
  if (child == 0) {
    if (::ptrace(PTRACE_TRACEME, 0, 0, 0) == 0) ::kill(::getpid(), SIGSTOP);
    watched = 1;
    ::_exit(0);
  }
  int status = 0;
  const auto stops = [&] { return ::waitpid(child, &status, 0) == child && WIFSTOPPED(status); };
  if (child < 0 || !stops()) return false;
  constexpr size_t kFirst = offsetof(user, u_debugreg);
  constexpr long kOnWrite = 0x10001;
  ::ptrace(PTRACE_POKEUSER, child, kFirst, &watched);
  ::ptrace(PTRACE_POKEUSER, child, kFirst + (7 * sizeof(long)), kOnWrite);
  ::ptrace(PTRACE_CONT, child, 0, 0);
  if (!stops()) return false;
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return WSTOPSIG(status) == SIGTRAP;
#else
  return false;
#endif
}

}  // namespace

int ptrace_scope() {
  return static_cast<int>(
      parse_unsigned(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")))
          .value_or(0));
}

bool can_trace_a_child() {
  keep_child_statuses();
  const int child = ::fork();
  if (child == 0) ::_exit(::ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 ? 0 : 1);
  return child > 0 && child_succeeds(child);
}

std::string why_children_cannot_be_traced() {
  if (procfs::number(::getpid(), ::getpid(), "TracerPid") != 0)
    return "pyext itself is being traced. Run it outside that debugger.";
  if (ptrace_scope() > 1)
    return fmt::format(
        "kernel.yama.ptrace_scope is {}. Allow tracing with `sudo sysctl "
        "kernel.yama.ptrace_scope=1`.",
        ptrace_scope());
  return "ptrace is forbidden here. Start a container with --cap-add=SYS_PTRACE to allow it.";
}

bool has_debug_registers() {
  static const bool kWork = try_watchpoint();
  return kWork;
}

}  // namespace pyext

#include "platform/linux/ptrace_rights.h"

#include <linux/capability.h>
#include <sys/prctl.h>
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

// The values of kernel.yama.ptrace_scope.
constexpr int kOnlyDescendants = 1;
constexpr int kNoTracing = 3;

std::string how_to_get_capability() {
  const bool sudo_helps = ::geteuid() != 0 && ::prctl(PR_CAPBSET_READ, CAP_SYS_PTRACE) != 0;
  return !sudo_helps ? "Start the container with --cap-add=SYS_PTRACE." : "Run pyext with sudo.";
}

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

bool is_gvisor() {
  const std::string status = read_file("/proc/self/status").value_or("");
  return !status.empty() && !contains(status, "\nSigCgt:");
}

bool may_trace_any_process() {
  return procfs::has_capability(::getpid(), CAP_SYS_PTRACE);
}

bool needs_tracees_consent() {
  return ptrace_scope() == kOnlyDescendants && !may_trace_any_process();
}

std::string why_children_cannot_be_traced() {
  if (std::string why = procfs::why_unusable(); !why.empty()) return why;
  if (procfs::number(::getpid(), ::getpid(), "TracerPid") != 0)
    return "pyext itself is being traced. Run it outside that debugger.";
  if (const std::string remedy = remedy_for_yama();
      ptrace_scope() > kOnlyDescendants && !remedy.empty())
    return fmt::format("kernel.yama.ptrace_scope is {}. {}", ptrace_scope(), remedy);
  return "ptrace is forbidden here. Start a container with --cap-add=SYS_PTRACE to allow it.";
}

std::string remedy_for_yama() {
  const int scope = ptrace_scope();
  if (scope >= kNoTracing) {
    return "That forbids all tracing, even by root, until the next boot. A core file still works: "
           "see `pyext core`.";
  }
  if (scope == 0 || may_trace_any_process()) return "";
  if (scope > kOnlyDescendants)
    return "Only CAP_SYS_PTRACE allows tracing then. " + how_to_get_capability();
  return fmt::format(
      "{} Without that, start the job under `pyext run`, which reports at SIGUSR1, or let the job "
      "allow it with prctl(PR_SET_PTRACER), as the page Permissions of pyext's manual shows.",
      how_to_get_capability());
}

std::string why_not_permitted(int pid) {
  if (ptrace_scope() >= kNoTracing)
    return fmt::format("kernel.yama.ptrace_scope is {}. {}", ptrace_scope(), remedy_for_yama());
  if (may_trace_any_process()) {
    return "pyext has CAP_SYS_PTRACE, so the process is outside its user namespace, or SELinux or "
           "AppArmor forbids it. Run pyext on the host, or in the process's own container.";
  }
  const auto owner = static_cast<uid_t>(procfs::number(pid, pid, "Uid"));
  const auto group = static_cast<gid_t>(procfs::number(pid, pid, "Gid"));
  const bool is_root = ::geteuid() == 0;
  // The files of a process that is not dumpable belong to root, and its own user cannot read it.
  const auto status = File::try_open(procfs::thread_file(pid, pid, "status"));
  const bool its_user_may = ptrace_scope() == 0 && status && status->owner() == owner;
  if (owner != ::geteuid() && !its_user_may)
    return fmt::format("it belongs to user {}. {}", owner, how_to_get_capability());
  if (owner != ::geteuid() && !is_root)
    return fmt::format("it belongs to user {}. Run pyext as that user, or with sudo.", owner);
  if (owner != ::geteuid()) {
    return fmt::format(
        "it belongs to user {0}, and root lacks CAP_SYS_PTRACE here. Run pyext as that user, with "
        "`setpriv --reuid={0} --regid={1} --clear-groups pyext ...` or `docker exec -u {0}:{1}`.",
        owner, group);
  }
  // Yama guards the memory, but not the list of mappings. All other checks guard both.
  if (const std::string remedy = remedy_for_yama();
      !remedy.empty() && File::try_open(procfs::thread_file(pid, pid, "maps")))
    return fmt::format("kernel.yama.ptrace_scope is {}. {}", ptrace_scope(), remedy);
  if (group != ::getegid()) {
    return fmt::format(
        "it runs with group {}, and pyext with group {}. Run pyext with that group, "
        "as with `sg`, or with CAP_SYS_PTRACE.",
        group, ::getegid());
  }
  return "it has capabilities that pyext lacks, has changed its user, or has forbidden tracing, so "
         "that needs the CAP_SYS_PTRACE capability. " +
         how_to_get_capability();
}

bool has_debug_registers() {
  static const bool kWork = try_watchpoint();
  return kWork;
}

}  // namespace pyext

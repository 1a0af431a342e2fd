#include "apps/doctor/system_checks.h"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "platform/linux/procfs.h"
#include "platform/linux/ptrace_rights.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::doctor {
namespace {

constexpr std::string_view kRaiseLimit =
    "Run `ulimit -c unlimited` before the program, or use `pyext run`, which needs no core.";

Check core_problem(std::string fact, std::string_view remedy) {
  return {std::move(fact), std::string(remedy), "the manual page core(5)"};
}

std::string kernel_setting(std::string_view name, std::string_view otherwise) {
  const auto text = read_file(fmt::format("/proc/sys/kernel/{}", name));
  return std::string(text ? trim(*text) : otherwise);
}

// The kernel hands the whole core to such a program, whatever the limit is, unless that is 1.
Check check_core_handler(std::string_view pattern, rlim_t limit) {
  std::string_view words = pattern.substr(pattern.find_first_not_of("|@"));
  const std::string_view handler = take_word(words);
  const auto to = [&](std::string_view name) { return contains(base_name(handler), name); };
  if (limit == 1) return core_problem("A crash leaves no core.", kRaiseLimit);
  if (base_name(handler) == "false" || base_name(handler) == "true") {
    return core_problem(fmt::format("A crash leaves no core, as cores go to {}.", handler),
                        "Use `pyext run`, which needs no core.");
  }
  // The kernel starts it outside any container.
  const std::string_view where = file_id(std::string(handler)) ? "" : ", on the host";
  if (contains(handler, "systemd") && contains(handler, "coredump")) {
    // systemd applies the limit itself if it is given that.
    if (limit != RLIM_INFINITY && contains(words, "%c")) {
      return core_problem(
          limit == 0 ? "systemd-coredump logs a crash, but keeps no core."
                     : fmt::format("systemd-coredump cuts a core at {} bytes.", with_commas(limit)),
          fmt::format("{} Then get the core with `coredumpctl dump PID -o core`{}.", kRaiseLimit,
                      where));
    }
    return {
        fmt::format("A crash's core goes to systemd-coredump{}. Get it with `coredumpctl dump "
                    "PID -o core`, and then run `pyext core core`.",
                    where)};
  }
  if (to("apport")) {
    const std::string unpack = fmt::format(
        "For a program from an Ubuntu package, run `apport-unpack /var/crash/NAME.crash DIR`{}, "
        "and "
        "then `pyext core DIR/CoreDump`.",
        where);
    if (limit == 0) {
      return core_problem(
          "A crash goes to apport, which keeps no core of a Python from conda, pyenv or uv.",
          fmt::format("{} {}", kRaiseLimit, unpack));
    }
    return {
        fmt::format("A crash goes to apport{}, which puts the core in /var/lib/apport/coredump. {}",
                    where, unpack)};
  }
  if (to("abrt"))
    return {fmt::format(
        "A crash goes to ABRT{}. `abrt-cli list` names the folder that has its coredump.", where)};
  return {fmt::format("A crash's core goes to {}{}, which decides whether to keep it.", handler,
                      where)};
}

}  // namespace

Check check_ptrace() {
  const auto problem = [](std::string fact, std::string remedy) {
    return Check{std::move(fact), std::move(remedy), "the manual page ptrace(2)"};
  };
  if (std::string why = procfs::why_unusable(); !why.empty())
    return problem("pyext can read no process here.", std::move(why));
  if (!can_trace_a_child())
    return problem("No debugger can run a program here.", why_children_cannot_be_traced());
  if (std::string remedy = remedy_for_yama(); !remedy.empty()) {
    return problem(
        fmt::format("kernel.yama.ptrace_scope is {}, so `pyext dump` and debuggers cannot "
                    "attach to a running process.",
                    ptrace_scope()),
        std::move(remedy));
  }
  if (may_trace_any_process()) return {"Debuggers may attach to any user's processes."};
  if (::geteuid() != 0) return {"Debuggers may attach to your processes."};
  return {
      "Debuggers may attach to root's processes, but not to other users' or to one with more "
      "capabilities, as root lacks CAP_SYS_PTRACE here."};
}

Check check_cores(int pid) {
  const std::string pattern = kernel_setting("core_pattern", "(none)");
  if (pattern == "(none)") {
    return core_problem(
        "This kernel has no core_pattern, so a crash leaves no core. gVisor is such a kernel.",
        "Use `pyext run`, which needs no core.");
  }
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_CORE, nullptr, &limit) != 0) ::getrlimit(RLIMIT_CORE, &limit);
  if (pattern.find_first_of("|@") == 0 && pattern.find_first_not_of("|@") != std::string::npos)
    return check_core_handler(pattern, limit.rlim_cur);
  if (pattern.empty() && kernel_setting("core_uses_pid", "0") == "0")
    return core_problem("A crash leaves no core, as kernel.core_pattern is empty.",
                        "Use `pyext run`, which needs no core.");
  if (limit.rlim_cur == 0) return core_problem("A crash leaves no core.", kRaiseLimit);
  // The kernel makes no folder, and looks for it from the process's own root.
  const std::string folder(directory_name(pattern));
  const std::string seen_as = pid == 0 ? folder : fmt::format("/proc/{}/root{}", pid, folder);
  std::error_code ignored;
  if (folder.starts_with('/') && !contains(folder, "%") &&
      (pid == 0 ? ::access(folder.c_str(), W_OK) != 0
                : !std::filesystem::is_directory(seen_as, ignored))) {
    return core_problem(
        fmt::format("A crash leaves no core, as the folder of the pattern {} is missing or cannot "
                    "be written.",
                    pattern),
        fmt::format("Make {} writable, or use `pyext run`, which needs no core.", folder));
  }
  if (limit.rlim_cur != RLIM_INFINITY)
    return core_problem(fmt::format("A core is cut at {} bytes.", with_commas(limit.rlim_cur)),
                        kRaiseLimit);
  return {fmt::format("A crash leaves a core, by the pattern {}.", pattern)};
}

}  // namespace pyext::doctor

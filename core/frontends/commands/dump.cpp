#include "frontends/commands/dump.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"
#include "support/environment.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

// Zombies and the kernel's own threads have no memory. The main thread alone may have exited.
bool is_alive(int pid) {
  const auto has_memory = [&](int tid) { return procfs::status(pid, tid, "VmSize").has_value(); };
  if (has_memory(pid)) return true;
  // If it exists and has no status to read, the attempt to dump it will find the reason.
  if (!procfs::status(pid, pid, "State"))
    return ::access(procfs::thread_file(pid, pid, "status").c_str(), F_OK) == 0;
  return std::ranges::any_of(procfs::thread_ids(pid), has_memory);
}

std::vector<int> candidates(const DumpRequest& request) {
  if (!request.all) return request.children ? procfs::with_descendants(request.pids) : request.pids;
  std::vector<int> pids = procfs::process_ids();
  // Under sudo, "your" processes are also those of the user who typed the command.
  const uint64_t caller =
      parse_unsigned(::getuid() == 0 ? environment("SUDO_UID") : "").value_or(::getuid());
  std::erase_if(pids, [&](int pid) {
    const auto owner = procfs::status(pid, pid, "Uid");
    return owner && parse_unsigned(*owner) != ::getuid() && parse_unsigned(*owner) != caller;
  });
  return pids;
}

// Judges by what anyone may read of a process. CPython ignores SIGXFSZ, as few other programs do.
bool shows_signs_of_python(int pid) {
  return contains(procfs::name(pid, pid), "python") || procfs::has_signal(pid, "SigIgn", SIGXFSZ);
}

// Nearly every login has a process that forbids tracing, such as ssh-agent. If that made --all
// fail, its exit status would mean nothing.
bool is_failure(const DumpRequest& request, int pid, bool is_python) {
  return !request.all || is_python || shows_signs_of_python(pid);
}

std::string warning_for(const UnreadableProcess& process, bool is_python) {
  return fmt::format("skipped process {} ({}), which {} Python: {}", process.pid, process.name,
                     is_python ? "runs" : "may run", process.reason);
}

}  // namespace

bool dump_processes(const DumpRequest& request, Inspector& inspector,
                    const std::function<void(std::string_view)>& warn) {
  bool complete = true;
  const std::vector<int> pids = candidates(request);
  inspector.prepare(pids);
  for (const int pid : pids) {
    check_interrupt_now();
    const bool named = std::ranges::count(request.pids, pid) > 0;
    if (!named && (pid == ::getpid() || !is_alive(pid))) continue;
    const size_t found_before = inspector.found();
    const std::string name = procfs::name(pid, pid);
    try {
      inspector.inspect_live(pid, request.pauses);
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception& error) {
      const bool is_python = inspector.found() > found_before;
      const bool alive = is_alive(pid);
      if (!named && !alive && !is_python) continue;
      const UnreadableProcess process{pid, host_name(), name, error.what()};
      inspector.add_unreadable(process);
      warn(named ? process.reason : warning_for(process, is_python));
      if (named || (alive && is_failure(request, pid, is_python))) complete = false;
    }
  }
  if (complete || inspector.has_something_to_report()) inspector.finish();
  return complete;
}

}  // namespace pyext

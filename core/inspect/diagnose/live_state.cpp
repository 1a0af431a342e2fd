#include "inspect/diagnose/live_state.h"

#include <sys/ptrace.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "platform/linux/cgroups.h"
#include "platform/linux/procfs.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

// Under a tracer, a process that a signal has stopped has the same state as at any ptrace stop. But
// the kernel shows the code of a stop until the tracer takes it, which pyext never does.
bool is_in_traced_group_stop(int pid) {
  constexpr size_t kExitCodeField = 49;  // counted from the field after the name
  const std::string text = read_file(procfs::thread_file(pid, pid, "stat")).value_or("");
  const auto fields = split(trim(std::string_view(text).substr(text.rfind(')') + 1)), ' ');
  if (fields.size() <= kExitCodeField) return false;
  const uint64_t code = parse_unsigned(fields[kExitCodeField]).value_or(0);
  return code >> 8 == PTRACE_EVENT_STOP && (code & 0xff) != SIGTRAP;
}

bool is_traced_by_pyext(int pid) {
  const int tracer = procfs::process_of(procfs::number(pid, pid, "TracerPid"));
  return tracer == ::getpid() || (tracer != 0 && procfs::name(tracer, tracer) == "pyext");
}

}  // namespace

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

LiveState::LiveState(int pid)
    : pid_(pid),
      parent_(procfs::number(pid, pid, "PPid")),
      suspension_(read_suspension()),
      wakings_(suspension_ == Suspension::kDebugger ? procfs::wakings(pid, pid) : 0),
      time_(seconds_since_1970()) {}

Suspension LiveState::read_suspension() const {
  const std::string state = procfs::status(pid_, pid_, "State").value_or("");
  if (state == "T" || (state == "t" && is_in_traced_group_stop(pid_))) return Suspension::kSignal;
  if (state == "t" && !is_traced_by_pyext(pid_)) return Suspension::kDebugger;
  return state != "R" && is_frozen(pid_) ? Suspension::kFrozen : Suspension::kNone;
}

void LiveState::add_to(ProcessStacks& stacks) const {
  stacks.parent = parent_;
  stacks.time = time_;
  // strace and sampling profilers stop a process too, but only for moments.
  const bool has_run_since =
      suspension_ == Suspension::kDebugger &&
      (procfs::wakings(pid_, pid_) != wakings_ || procfs::status(pid_, pid_, "State") != "t");
  stacks.suspension = has_run_since ? Suspension::kNone : suspension_;
}

}  // namespace pyext::diagnose

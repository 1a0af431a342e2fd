#include "apps/run/suspects.h"

#include <sys/wait.h>

#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"

namespace pyext::run {

void Suspects::on_signal(Crash crash) {
  Crash& latest = latest_[procfs::process_of(crash.tid)];
  const Address pc = registers_of_tracee(crash.tid).value_or(Registers()).pc();
  // A handler such as faulthandler's may be raising the signal of that fault again.
  if (!crash.by_processor && latest.by_processor && latest.tid == crash.tid &&
      latest.signal == crash.signal)
    return;
  crash.faulted_at = pc;
  latest = crash;
}

std::optional<Crash> Suspects::on_exit(int pid, int status) {
  const auto found = WIFSIGNALED(status) ? latest_.find(pid) : latest_.end();
  if (found == latest_.end() || found->second.signal != WTERMSIG(status)) return std::nullopt;
  return found->second;
}

}  // namespace pyext::run

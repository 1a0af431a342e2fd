#include "apps/run/job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "apps/run/signals.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

}  // namespace

Job::Job(const std::vector<std::string>& command) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error("cannot start the command: {}", errno_text(errno));
  const Descriptor waiting(ends[0]);
  gate_ = Descriptor(ends[1]);
  const sigset_t inherited_mask = block_all_signals();
  try {
    check_interrupt_now();  // A signal that came earlier has run pyext's handler.
  } catch (const Interrupted&) {
    restore_default_signals(inherited_mask);
    throw;
  }
  keep_child_statuses();
  pid_ = ::fork();
  if (pid_ < 0) throw Error("cannot start the command: {}", errno_text(errno));
  if (pid_ > 0) return;

  gate_ = Descriptor();
  char go = 0;
  if (::read(waiting.get(), &go, 1) != 1) ::_exit(kCannotRun);
  restore_default_signals(inherited_mask);
  try {
    replace_process(command);
  } catch (const Error& error) {
    const bool exists = file_id(command[0]) || find_program(command[0]);
    std::signal(SIGPIPE, SIG_IGN);
    std::fputs(fmt::format("pyext: {}\n", printable(error.what())).c_str(), stderr);
    ::_exit(exists ? kCannotRun : kNotFound);
  }
}

void Job::start() {
  // This fails only if the child was killed, which waiting for it will show.
  [[maybe_unused]] const ssize_t ignored = ::write(gate_.get(), "", 1);
  gate_ = Descriptor();
}

void end_like(const siginfo_t& end) {
  if (end.si_code == CLD_EXITED) ::_exit(end.si_status);
  ::prctl(PR_SET_DUMPABLE, 0);
  raise_with_default_action(end.si_status);
  ::_exit(128 + end.si_status);
}

}  // namespace pyext::run

#include "apps/run/job_group.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "platform/linux/procfs.h"

namespace pyext::run {
namespace {

// It is opened for each use, since an open terminal would keep its other end from seeing EOF.
Descriptor open_terminal() {
  return Descriptor(::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

// -1 without a terminal.
int foreground_group() {
  return ::tcgetpgrp(open_terminal().get());
}

// pyext blocks SIGTTOU, so it may do this from the background. Returns whether `to` has it now.
bool move_terminal(int from, int to) {
  const Descriptor terminal = open_terminal();
  const int foreground = ::tcgetpgrp(terminal.get());
  return foreground == to || (foreground == from && ::tcsetpgrp(terminal.get(), to) == 0);
}

bool is_pipe(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

bool is_alone_in_group() {
  // The shell may not have started the rest of a pipeline yet.
  if (is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO)) return false;
  std::vector<int> members = procfs::process_ids();
  std::erase_if(members, [](int pid) { return ::getpgid(pid) != ::getpid(); });
  return members.size() <= 3;  // pyext, the job and the witness
}

}  // namespace

JobGroup::JobGroup(int job, Witnesses& witnesses, bool may_separate)
    : job_(job), witnesses_(witnesses), own_group_(::getpgrp()), leads_(own_group_ == ::getpid()) {
  const int foreground = leads_ ? foreground_group() : -1;
  alone_ = foreground >= 0 && is_alone_in_group();
  // A session's leader has no shell that could continue it, so the kernel never lets the terminal
  // stop its group. The job keeps that protection by staying in the group.
  if (may_separate && alone_ && foreground == own_group_ && ::getsid(0) != ::getpid()) {
    ::setpgid(job_, job_);
    notice_change();
  }
}

bool JobGroup::is_separate() const {
  return leads_ && ::getpgid(job_) == job_;
}

bool JobGroup::contains(int tid) const {
  return ::getpgid(tid) == job_;
}

bool JobGroup::is_in_foreground() const {
  const int foreground = leads_ ? foreground_group() : -1;
  return foreground == own_group_ || foreground == job_;
}

bool JobGroup::job_has_terminal() const {
  return leads_ && foreground_group() == job_;
}

void JobGroup::signal_job_group(int signal) const {
  if (!is_separate()) return;
  // `fg` gives the terminal to pyext's group, and then continues it.
  if (signal == SIGCONT) restore_terminal();
  ::kill(-job_, signal);
}

void JobGroup::notice_change() {
  // In a pipeline, a pager may need the terminal. The job then gets it only when it asks.
  if (!alone_ || change_noticed_ || !is_separate()) return;
  change_noticed_ = true;
  job_wants_terminal_ = true;
  restore_terminal();
}

bool JobGroup::give_terminal_to_job() {
  if (!is_separate()) return false;
  job_wants_terminal_ = true;
  return move_terminal(own_group_, job_);
}

bool JobGroup::give_terminal_to_pyext_group() {
  if (!is_separate() || !move_terminal(job_, own_group_)) return false;
  job_wants_terminal_ = false;
  return true;
}

void JobGroup::borrow_terminal() const {
  if (leads_) move_terminal(job_, own_group_);
}

void JobGroup::restore_terminal() const {
  if (job_wants_terminal_) move_terminal(own_group_, job_);
}

}  // namespace pyext::run

#pragma once

#include "apps/run/witnesses.h"

namespace pyext::run {

// The job's process group, and its share of the terminal.
//
// A shell makes the command that it starts the leader of a new group. If that command then calls
// setpgid(0, 0), as `timeout` does, nothing changes. Under pyext the leader is pyext, so the same
// call moves the job out of the group that has the terminal and gets the shell's signals. This
// class makes the two groups act as one: it passes signals between them, and gives the terminal to
// whichever needs it.
//
// If pyext leads no group, as in a script, the job would leave its caller's group without pyext
// too. Then there is nothing to do.
class JobGroup {
 public:
  // Create it before the job runs. If pyext is a shell's whole foreground job, and `may_separate`,
  // the job gets its own group and the terminal at once.
  JobGroup(int job, Witnesses& witnesses, bool may_separate);

  // Whether the job has its own group, which must act as a part of pyext's.
  bool is_separate() const;
  bool contains(int tid) const;
  // Whether pyext leads its group, and that or the job's group has the terminal.
  bool is_in_foreground() const;
  bool job_has_terminal() const;

  // Sends a signal that pyext's group got to the job's, if that is separate.
  void signal_job_group(int signal) const;
  void signal_pyext_group(int signal) { witnesses_.signal_own_group(signal); }

  // Call it now and then: the kernel reports no change of group.
  void notice_change();

  // For a process that the terminal is stopping because it is in the background. These return
  // whether its group has the terminal now.
  bool give_terminal_to_job();
  bool give_terminal_to_pyext_group();

  // Takes the terminal from the job, until restore_terminal().
  void borrow_terminal() const;
  void restore_terminal() const;

 private:
  int job_;
  Witnesses& witnesses_;
  int own_group_;
  bool leads_;
  bool alone_ = false;  // no other command of a pipeline is in pyext's group
  bool change_noticed_ = false;
  bool job_wants_terminal_ = false;
};

}  // namespace pyext::run

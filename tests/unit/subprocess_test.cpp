#include "support/subprocess.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "platform/linux/ptrace_rights.h"

namespace pyext {
namespace {

TEST(Subprocess, StatusIsTrueWithSigchldIgnored) {
  for (const bool succeeds : {true, false}) {
    std::signal(SIGCHLD, SIG_IGN);
    EXPECT_EQ(run_program({succeeds ? "true" : "false"}, std::chrono::minutes(1)).succeeded,
              succeeds);
  }
}

TEST(Subprocess, PtraceCheckDoesNotDependOnSigchld) {
  const bool usual = can_trace_a_child();
  std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(can_trace_a_child(), usual);
}

TEST(Subprocess, LostStatusCountsAsFailure) {
  std::signal(SIGCHLD, SIG_IGN);
  const int child = ::fork();
  if (child == 0) ::_exit(0);
  EXPECT_FALSE(child_succeeds(child));
  std::signal(SIGCHLD, SIG_DFL);
}

}  // namespace
}  // namespace pyext

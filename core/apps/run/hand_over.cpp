#include "apps/run/hand_over.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "apps/setup/launch.h"
#include "platform/linux/procfs.h"
#include "support/subprocess.h"

namespace pyext::run {

void wait_until_stopped(int pid, const std::vector<int>& tids) {
  const auto is_stopped = [&](int tid) {
    return procfs::status(pid, tid, "State") == "T" || procfs::has_exited(pid, tid);
  };
  for (int tries = 0; tries < 5000 && !std::ranges::all_of(tids, is_stopped); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void become_debugger(DebuggerKind kind, int pid, const Crash& crash, Address pc) {
  wait_until_stopped(pid, procfs::thread_ids(pid));
  const bool lldb = kind == DebuggerKind::kLldb;
  // While the debugger holds it, SIGCONT only ends the stop that pyext began.
  const std::string release = fmt::format("import os; os.kill({}, {})", pid, SIGCONT);
  const std::vector<std::string> commands =
      lldb ? std::vector<std::string>{"process handle SIGSTOP SIGCONT --stop false --notify false --pass false",
                                      fmt::format("script {}; _ = lldb.process.SetSelectedThreadByID({})", release, crash.tid), "frame select 0"}
           : std::vector<std::string>{"handle SIGSTOP SIGCONT nostop noprint nopass",
                                      fmt::format("python {}; [t.switch() for t in gdb.selected_inferior().threads() if t.ptid[1] == {}]", release, crash.tid),
                                      "frame"};
  std::vector<std::string> arguments{"-p", std::to_string(pid)};
  if (!lldb) arguments.emplace_back("-q");
  for (const std::string& command : commands)
    arguments.insert(arguments.end(), {lldb ? "-o" : "-ex", command});
  ::setenv(kCrashVariable, encode_crash(crash, pc).c_str(), 1);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  replace_process(debugger_command(kind, arguments));
}

}  // namespace pyext::run

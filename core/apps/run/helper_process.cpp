#include "apps/run/helper_process.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <string_view>

#include "apps/run/inherited_descriptors.h"
#include "support/file.h"
#include "support/log.h"

namespace pyext::run {
namespace {

// The kernel reads a command line from the argument strings, the first of which is
// program_invocation_name.
void rename_process(const char* name) {
  ::prctl(PR_SET_NAME, name);
  const std::string line = read_file("/proc/self/cmdline").value_or("");
  // They differ if the dynamic loader was run as the program.
  if (line.empty() || line.substr(0, line.find('\0')) != program_invocation_name) return;
  const std::span arguments(program_invocation_name, line.size());
  std::ranges::fill(arguments, '\0');
  std::string_view(name).copy(arguments.data(), arguments.size() - 1);
}

}  // namespace

int start_helper(const char* name, const std::vector<int>& kept,
                 const std::function<void()>& work) {
  const int pid = ::fork();
  if (pid != 0) return pid;
  log::turn_off();
  try {
    close_descriptors_except(kept);
    rename_process(name);
    work();
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

}  // namespace pyext::run

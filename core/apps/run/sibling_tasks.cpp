#include "apps/run/sibling_tasks.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <set>

#include "platform/linux/procfs.h"

namespace pyext::run {
namespace {

// Only one socket can have an abstract name, which goes with it and leaves no file. Nothing
// connects to this one.
Descriptor take_name_for_launcher(int launcher) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const std::string name = fmt::format("pyext-first-failure-{}-{}", ::getuid(), launcher);
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(name, std::next(std::begin(address.sun_path)));
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  const bool is_bound =
      socket && ::bind(socket.get(), std::bit_cast<const sockaddr*>(&address), size) == 0;
  return is_bound ? std::move(socket) : Descriptor();
}

}  // namespace

std::optional<std::vector<int>> SiblingTasks::claim() {
  const int launcher = ::getppid();
  if (!claim_) claim_ = take_name_for_launcher(launcher);
  if (!claim_) return std::nullopt;
  uint64_t tasks = 0;
  std::set<int> own{::getpid()};
  std::vector<int> others;
  for (const int pid : procfs::with_descendants({launcher})) {
    if (pid == launcher || procfs::has_exited(pid, pid)) continue;
    const int parent = procfs::number(pid, pid, "PPid");
    if (parent == launcher) ++tasks;
    if (own.contains(parent) || own.contains(pid)) {
      own.insert(pid);
    } else {
      others.push_back(pid);
    }
  }
  // The pyext of a task that has ended has taken its claim along.
  return tasks < task_.count_on_host ? std::nullopt : std::optional(others);
}

}  // namespace pyext::run

#include "support/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

std::atomic<bool> child_signal_was_ignored = false;

std::vector<char*> argument_vector(std::vector<std::string>& arguments) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  return argv;
}

// Killed with all that it has started, unless it is waited for.
class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) {}
  ~Child() {
    if (pid_ == 0) return;
    ::kill(-pid_, SIGKILL);
    wait();
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  bool wait() { return child_succeeds(std::exchange(pid_, 0)); }

 private:
  pid_t pid_;
};

pid_t spawn(std::vector<std::string> arguments, int output) {
  keep_child_statuses();
  const std::vector<char*> argv = argument_vector(arguments);
  posix_spawnattr_t own_group;
  posix_spawnattr_init(&own_group);
  posix_spawnattr_setflags(&own_group, POSIX_SPAWN_SETSID);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, argv[0], &actions, &own_group, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&own_group);
  if (failure != 0) throw Error("cannot run {}: {}", arguments[0], errno_text(failure));
  return child;
}

// Returns false if the deadline came before the end of the output.
bool collect(int fd, std::chrono::steady_clock::time_point deadline, std::string& output) {
  for (;;) {
    const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
        deadline - std::chrono::steady_clock::now());
    pollfd waiting{fd, POLLIN, 0};
    if (left.count() <= 0) return false;
    check_interrupt_now();
    if (::poll(&waiting, 1, static_cast<int>(std::min<int64_t>(left.count(), 200))) <= 0) continue;
    std::array<char, 4096> buffer{};
    const ssize_t count = ::read(fd, buffer.data(), buffer.size());
    if (count <= 0) return true;
    output.append(buffer.data(), static_cast<size_t>(count));
  }
}

}  // namespace

ProgramResult run_program(const std::vector<std::string>& arguments, std::chrono::seconds timeout) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error("cannot run {}: {}", arguments[0], errno_text(errno));
  }
  const Descriptor reader(ends[0]);
  Child child(spawn(arguments, Descriptor(ends[1]).get()));

  ProgramResult result;
  if (collect(reader.get(), std::chrono::steady_clock::now() + timeout, result.output)) {
    result.succeeded = child.wait();
  } else {
    result.output += fmt::format("(no answer after {} seconds)\n", timeout.count());
  }
  return result;
}

void keep_child_statuses() {
  struct sigaction action{};
  ::sigaction(SIGCHLD, nullptr, &action);
  if (action.sa_handler != SIG_IGN) return;
  child_signal_was_ignored = true;
  std::signal(SIGCHLD, SIG_DFL);
}

bool child_succeeds(int pid) {
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

void replace_process(std::vector<std::string> arguments) {
  if (child_signal_was_ignored) std::signal(SIGCHLD, SIG_IGN);
  ::execvp(arguments[0].c_str(), argument_vector(arguments).data());
  throw Error("cannot run {}: {}", arguments[0], errno_text(errno));
}

std::vector<std::string> search_path() {
  const std::string path = environment("PATH");
  std::vector<std::string> directories;
  for (const std::string_view directory : split(path, ':')) {
    if (!directory.empty()) directories.emplace_back(directory);
  }
  return directories;
}

std::optional<std::string> find_program(std::string_view name) {
  for (const std::string& directory : search_path()) {
    std::string path = fmt::format("{}/{}", directory, name);
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return std::nullopt;
}

}  // namespace pyext

#include "platform/linux/procfs.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <map>
#include <set>

#include <fcntl.h>
#include "support/file.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::procfs {

namespace {

std::vector<int> numbers_in(const std::string& folder) {
  std::vector<int> tids;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    if (const auto tid = parse_unsigned(base_name(entry->path().native()))) {
      tids.push_back(static_cast<int>(*tid));
    }
  }
  if (failure) log::debug("cannot list {}: {}", folder, failure.message());
  std::ranges::sort(tids);
  return tids;
}

// For the files of one short line that are read for every thread. Empty if it cannot be read.
std::string short_file(int pid, int tid, std::string_view name) {
  std::array<char, 256> text{};
  const Descriptor file(::open(thread_file(pid, tid, name).c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// What follows the key.
std::optional<std::string> status_line(int pid, int tid, std::string_view key) {
  const std::string text = read_file(thread_file(pid, tid, "status")).value_or("");
  const std::string label = fmt::format("\n{}:", key);
  const size_t at = text.find(label);
  if (at == std::string::npos) return std::nullopt;
  const size_t start = at + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

// `position` counts from the field after the name.
std::optional<int64_t> stat_field(int pid, size_t position) {
  const std::string text = read_file(thread_file(pid, pid, "stat")).value_or("");
  const auto fields = split(trim(std::string_view(text).substr(text.rfind(')') + 1)), ' ');
  return fields.size() > position ? parse_signed(fields[position]) : std::nullopt;
}

}  // namespace

std::string why_unusable() {
  std::error_code ignored;
  if (std::filesystem::read_symlink("/proc/self", ignored) == std::to_string(::getpid())) return "";
  return "/proc does not show this pid namespace. Mount its own, as `unshare --mount-proc` does.";
}

std::vector<int> thread_ids(int pid) {
  return numbers_in(fmt::format("/proc/{}/task", pid));
}

std::vector<int> process_ids() {
  return numbers_in("/proc");
}

std::vector<int> own_descriptors() {
  std::vector<int> open = numbers_in("/proc/self/fd");
  if (!open.empty()) return open;
  // To list them takes one more descriptor, and none is left.
  for (int fd = 0; ::fcntl(fd, F_GETFD) >= 0; ++fd) open.push_back(fd);
  return open;
}

std::vector<int> descriptors(int pid) {
  return numbers_in(thread_file(pid, pid, "fd"));
}

std::vector<int> with_descendants(const std::vector<int>& pids) {
  std::multimap<int, int> children;
  for (const int pid : process_ids()) children.emplace(number(pid, pid, "PPid"), pid);
  std::vector<int> all = pids;
  std::set<int> seen(pids.begin(), pids.end());
  for (size_t i = 0; i < all.size(); ++i) {
    for (auto [child, end] = children.equal_range(all[i]); child != end; ++child) {
      if (seen.insert(child->second).second) all.push_back(child->second);
    }
  }
  return all;
}

int number(int pid, int tid, std::string_view key) {
  return static_cast<int>(parse_unsigned(status(pid, tid, key).value_or("")).value_or(0));
}

bool has_signal(int tid, std::string_view key, int signal) {
  return ((parse_unsigned(status(tid, tid, key).value_or(""), 16).value_or(0) >> (signal - 1)) &
          1) != 0;
}

bool catches_requests(int tid) {
  const auto caught = parse_unsigned(status(tid, tid, "SigCgt").value_or(""), 16);
  uint64_t requests = ~uint64_t{0} << (SIGRTMIN - 1);
  for (const int signal : {SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGIO})
    requests |= uint64_t{1} << (signal - 1);
  return !caught || (*caught & requests) != 0;
}

bool has_capability(int tid, int capability) {
  return has_signal(tid, "CapEff", capability + 1);  // It is a set of the same form.
}

int process_of(int tid) {
  return tid > 0 ? number(tid, tid, "Tgid") : 0;
}

std::string thread_file(int pid, int tid, std::string_view name) {
  return fmt::format("/proc/{}/task/{}/{}", pid, tid, name);
}

std::optional<std::string> status(int pid, int tid, std::string_view key) {
  const auto line = status_line(pid, tid, key);
  if (!line) return std::nullopt;
  std::string_view rest = *line;
  return std::string(take_word(rest));
}

int innermost_id(int pid, int tid) {
  const std::string line = status_line(pid, tid, "NSpid").value_or("");
  std::string_view rest = line;
  while (const auto id = parse_unsigned(take_word(rest))) tid = static_cast<int>(*id);
  return tid;
}

bool is_in_inner_pid_namespace(int pid) {
  return contains(trim(status_line(pid, pid, "NSpid").value_or("")), "\t");
}

int64_t start_time(int pid) {
  constexpr size_t kStartField = 19;
  constexpr int64_t kSecond = 1'000'000'000;
  const auto ticks = stat_field(pid, kStartField);
  if (!ticks) return 0;
  const auto now = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return (time.tv_sec * kSecond) + time.tv_nsec;
  };
  return now(CLOCK_REALTIME) - now(CLOCK_BOOTTIME) + (*ticks * (kSecond / ::sysconf(_SC_CLK_TCK))) +
         kSecond;
}

Address start_of_stack(int pid) {
  constexpr size_t kStackField = 25;
  return Address(static_cast<uint64_t>(stat_field(pid, kStackField).value_or(0)));
}

double cpu_seconds(int pid) {
  clockid_t clock = 0;
  timespec used{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &used) != 0) return 0;
  return static_cast<double>(used.tv_sec) + (static_cast<double>(used.tv_nsec) / 1e9);
}

uint64_t wakings(int pid, int tid) {
  const auto count = [&](std::string_view key) {
    return parse_unsigned(status(pid, tid, key).value_or("")).value_or(0);
  };
  return count("voluntary_ctxt_switches") + count("nonvoluntary_ctxt_switches");
}

// The file holds "NUMBER ARGUMENT*6 SP PC" in a system call, "-1 SP PC" at any other stop, and
// otherwise "running".
std::optional<SystemCall> system_call(int pid, int tid) {
  const std::string text = short_file(pid, tid, "syscall");
  const auto words = split(trim(text), ' ');
  if (words.size() < 3) return std::nullopt;
  const auto word = [&](size_t i) { return Address(parse_unsigned(words[i], 16).value_or(0)); };
  SystemCall call{
      parse_signed(words[0]).value_or(-1), {}, word(words.size() - 2), word(words.size() - 1)};
  for (size_t i = 0; i < call.arguments.size() && i + 3 < words.size(); ++i)
    call.arguments.at(i) = word(i + 1);
  return call;
}

int tracer_of(int pid) {
  for (const int tid : thread_ids(pid)) {
    const int tracer = number(pid, tid, "TracerPid");
    // pyext's own tracer thread may not quite have ended.
    if (tracer != 0 && !has_exited(tracer, tracer) && process_of(tracer) != ::getpid())
      return process_of(tracer);
  }
  return 0;
}

bool has_exited(int pid, int tid) {
  const std::string state = status(pid, tid, "State").value_or("X");
  return state == "Z" || state == "X";
}

std::string name(int pid, int tid) {
  std::string text = short_file(pid, tid, "comm");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string command_line(int pid) {
  return read_file(thread_file(pid, pid, "cmdline")).value_or("");
}

std::vector<std::string> arguments(int pid) {
  std::string line = command_line(pid);
  // A process that has changed its title pads the rest with zero bytes.
  line.erase(line.find_last_not_of('\0') + 1);
  if (line.empty()) return {};
  const std::vector<std::string_view> words = split(line, '\0');
  return {words.begin(), words.end()};
}

bool is_forked(int pid) {
  constexpr size_t kFlagsField = 6;
  return (static_cast<uint64_t>(stat_field(pid, kFlagsField).value_or(0)) & kForkedWithoutExec) !=
         0;
}

}  // namespace pyext::procfs

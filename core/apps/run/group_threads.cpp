#include "apps/run/group_threads.h"

#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <thread>

#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "packs/torch/distributed/launchers.h"
#include "platform/linux/procfs.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr auto kLookIsValid = std::chrono::seconds(1);
constexpr int kTimePerLookingTime = 100;
constexpr auto kLookingTimeInAdvance = std::chrono::milliseconds(500);
constexpr double kCpuSecondsToReachJoin = 0.02;
constexpr size_t kDescriptorsSearched = 1024;

// gloo waits for its sockets with epoll.
bool has_transport(int pid) {
  const auto is_epoll = [&](int descriptor) {
    std::error_code ignored;
    return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", pid, descriptor), ignored) ==
           "anon_inode:[eventpoll]";
  };
  const std::vector<int> descriptors = procfs::descriptors(pid);
  return std::ranges::any_of(descriptors | std::views::take(kDescriptorsSearched), is_epoll) &&
         contains(read_file(procfs::thread_file(pid, pid, "maps")).value_or(""),
                  torch::kLibraryOfGroups);
}

bool has_named_group_threads(int pid) {
  return std::ranges::any_of(procfs::thread_ids(pid), has_group_thread_name);
}

// It would soon sleep, to wait for the thread that the tracer holds. On a busy machine it may first
// have to wait for a processor.
bool main_thread_destroys_group(int pid, JobReader& reader) {
  const Clock::time_point deadline = Clock::now() + kLookingTimeInAdvance;
  const double enough = procfs::cpu_seconds(pid) + kCpuSecondsToReachJoin;
  auto call = procfs::system_call(pid, pid);
  while (!call && procfs::cpu_seconds(pid) < enough && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    call = procfs::system_call(pid, pid);
  }
  if (!call || call->number != SYS_futex) return false;
  LiveProcess process(pid);
  process.never_pause();
  Program program(process, reader.binaries());
  const ProcessStacks stacks = program.stop().read_stacks({pid, Detail::kNames, false});
  return std::ranges::any_of(stacks.threads, torch::destroys_group);
}

}  // namespace

bool has_group_thread_name(int tid) {
  return torch::is_group_thread(procfs::name(tid, tid));
}

bool has_group_threads(int pid) {
  return has_named_group_threads(pid) || has_transport(pid);
}

bool has_own_group(const ProcessStacks& process) {
  return std::ranges::any_of(process.threads, torch::serves_group) ||
         std::ranges::any_of(process.threads, torch::destroys_group);
}

bool GroupThreads::is_one(int tid, JobReader& reader) {
  if (has_group_thread_name(tid)) return true;
  const Clock::time_point start = Clock::now();
  if (start < paid_until_) return false;
  bool is_one = false;
  try {
    is_one = is_nameless_one(tid, reader);
  } catch (const std::exception& error) {
    log::debug("cannot tell whether thread {} served a process group: {}", tid, error.what());
  }
  paid_until_ = std::max(paid_until_, start - (kTimePerLookingTime * kLookingTimeInAdvance)) +
                (kTimePerLookingTime * (Clock::now() - start));
  return is_one;
}

bool GroupThreads::is_nameless_one(int tid, JobReader& reader) {
  const int pid = procfs::process_of(tid);
  if (pid == 0) return false;
  const auto [look, is_new] = looks_.try_emplace(pid);
  if (is_new || Clock::now() - look->second.at > kLookIsValid)
    look->second = {Clock::now(), has_transport(pid) && !has_named_group_threads(pid)};
  if (!look->second.has_nameless) return false;
  // A thread that has not asked for its own end goes with the whole process.
  const auto call = procfs::system_call(pid, tid);
  return (call && call->number != SYS_exit) || main_thread_destroys_group(pid, reader);
}

}  // namespace pyext::run

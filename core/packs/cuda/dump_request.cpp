#include "packs/cuda/dump_request.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <thread>

#include "inspect/symbols/loader.h"
#include "inspect/target/live_process.h"
#include "packs/cuda/dump_findings.h"
#include "packs/cuda/dump_settings.h"
#include "packs/cuda/gpu_dump.h"
#include "platform/linux/procfs.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

using WaitClock = std::chrono::steady_clock;

// The driver collects the state of each SM before it creates the file.
constexpr auto kLongestWaitForDump = std::chrono::minutes(2);
constexpr auto kQuietWhenWritten = std::chrono::seconds(1);
constexpr auto kDumpPollInterval = std::chrono::milliseconds(50);
constexpr auto kLongestReadingOnRequest = std::chrono::minutes(10);

void write_request(const std::string& pipe, int pid) {
  // The target has named the path, so it is checked before it is opened for writing.
  const Descriptor place(::open(pipe.c_str(), O_PATH | O_CLOEXEC));
  struct stat status{};
  if (!place || ::fstat(place.get(), &status) != 0 || !S_ISFIFO(status.st_mode) ||
      std::cmp_not_equal(status.st_uid, procfs::number(pid, pid, "Uid")))
    throw Error("{} is no pipe of the process's user.", pipe);
  const Descriptor writer(::open(fmt::format("/proc/self/fd/{}", place.get()).c_str(),
                                 O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!writer && errno == ENXIO) throw Error("the driver does not read its pipe, {}.", pipe);
  if (!writer || ::write(writer.get(), "1", 1) != 1)
    throw Error("cannot write to the driver's pipe, {}: {}", pipe, errno_text(errno));
}

bool is_being_written(const File& dump, int pid) {
  std::error_code ignored;
  const std::string path = std::filesystem::canonical(dump.path(), ignored);
  return std::ranges::any_of(procfs::with_descendants({pid}), [&](int each) {
    return std::ranges::any_of(open_files(each),
                               [&](const auto& file) { return file.second == path; });
  });
}

class DumpRequest {
 public:
  DumpRequest(ProcessStacks& stacks, Environment environment, std::string pipe)
      : stacks_(&stacks),
        environment_(std::move(environment)),
        pipe_(std::move(pipe)),
        place_(stacks.pid, environment_) {
    if (const auto earlier = place_.find()) earlier_ = earlier->id();
  }

  int pid() const { return stacks_->pid; }

  // Returns what to tell the user.
  std::string send() {
    write_request(pipe_, pid());
    return fmt::format("the driver now dumps the GPU of process {} {}, and then {}.", pid(),
                       place_.text(),
                       aborts_after_dump(environment_) ? "aborts that process" : "lets it run on");
  }

  void add_to_report() {
    if (!place_.is_known())
      throw Error("pyext cannot tell where that puts it. Give the file to `pyext core`.");
    const File dump = await_dump();
    try {
      add_dump(read_dump(dump, kLongestReadingOnRequest),
               {.dump = dump.path(), .launches_block = launches_block(environment_)}, *stacks_);
    } catch (const Error& error) {
      throw Error("it is in {}, but {}", dump.path(), error.what());
    }
    stacks_->notes.push_back(fmt::format("The GPU's dump is in {}.", dump.path()));
  }

 private:
  File await_dump() const {
    const WaitClock::time_point start = WaitClock::now();
    WaitClock::time_point changed = start;
    std::optional<FileId> last = earlier_;
    for (;; std::this_thread::sleep_for(kDumpPollInterval)) {
      check_interrupt_now();
      const bool has_ended = procfs::has_exited(pid(), pid());
      auto dump = place_.find();
      if (!dump || dump->id() == earlier_) {
        if (has_ended) throw Error("the process has ended, and has left none.");
        if (WaitClock::now() - start > kLongestWaitForDump)
          throw Error("none has come in two minutes. See the process's standard error.");
      } else if (std::exchange(last, dump->id()) != dump->id() || is_being_written(*dump, pid())) {
        changed = WaitClock::now();
      } else if (WaitClock::now() - changed >= kQuietWhenWritten) {
        return std::move(*dump);
      }
    }
  }

  ProcessStacks* stacks_;
  Environment environment_;
  std::string pipe_;
  DumpPlace place_;
  std::optional<FileId> earlier_;  // a dump that was there before the request
};

}  // namespace

Environment environment_of(int pid, BinaryCache& binaries) {
  LiveProcess target(pid);
  Process process(target, binaries);
  return read_environment(process);
}

std::optional<std::string> request_pipe_of(int pid, const Environment& environment) {
  if (setting_in(environment, "CUDA_ENABLE_USER_TRIGGERED_COREDUMP") != "1") return std::nullopt;
  const std::string name = setting_in(environment, "CUDA_COREDUMP_PIPE");
  const std::string pattern = driver_pattern(name.empty() ? "corepipe.cuda.%h.%p" : name, pid);
  std::vector<std::string> paths = paths_that_match(pattern);
  // The process may have changed its folder, and earlier ones with its pid may have left pipes.
  const std::string file_pattern(base_name(pattern));
  for (const auto& [descriptor, path] : open_files(pid)) {
    if (::fnmatch(file_pattern.c_str(), std::string(base_name(path)).c_str(), 0) == 0)
      paths.push_back(fmt::format("/proc/{}/fd/{}", pid, descriptor));
  }
  std::erase_if(paths, [](const std::string& path) {
    std::error_code ignored;
    return !std::filesystem::is_fifo(path, ignored);
  });
  return paths.empty() ? std::nullopt : std::optional(paths.back());
}

bool add_running_kernels(std::span<ProcessStacks> processes, BinaryCache& binaries,
                         const std::function<void(std::string_view)>& remark) {
  bool has_failed = false;
  const auto attempt = [&](int pid, const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      remark(fmt::format("no kernel is shown from the GPU's dump of process {}: {}", pid,
                         error.what()));
      has_failed = true;
      return false;
    }
  };
  // A launcher ends all ranks once the first has aborted, so each step is done for all of them.
  std::vector<DumpRequest> requests;
  for (ProcessStacks& stacks : processes) {
    attempt(stacks.pid, [&] {
      Environment environment = environment_of(stacks.pid, binaries);
      if (auto pipe = request_pipe_of(stacks.pid, environment))
        requests.emplace_back(stacks, std::move(environment), std::move(*pipe));
    });
  }
  if (requests.empty()) {
    remark(
        "no GPU was dumped, as no process has the driver's pipe for that. A process gets one when "
        "it starts CUDA under `pyext run --cuda-core=small`.");
    return false;
  }
  std::erase_if(requests, [&](DumpRequest& each) {
    return !attempt(each.pid(), [&] { remark(each.send()); });
  });
  for (DumpRequest& each : requests) attempt(each.pid(), [&] { each.add_to_report(); });
  return !has_failed;
}

}  // namespace pyext::cuda

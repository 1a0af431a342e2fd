#include "inspect/target/live_process.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <filesystem>
#include <memory>
#include <ranges>
#include <thread>

#include "platform/linux/procfs.h"
#include "platform/linux/ptrace_rights.h"
#include "platform/memory/ranges.h"
#include "support/descriptors.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

int existing_process(int pid) {
  if (const std::string why = procfs::why_unusable(); !why.empty()) throw Error(why);
  const int process = procfs::process_of(pid);
  if (process != 0) return process;
  if (pid > 0 && ::kill(pid, 0) != 0 && errno == EPERM) {
    throw Error(
        "process {} belongs to another user, and /proc hides it. Run pyext as that user, or with "
        "sudo.",
        pid);
  }
  // If the process is there, opening its status throws the true reason.
  const std::string status = procfs::thread_file(pid, pid, "status");
  if (::access(status.c_str(), F_OK) == 0) File::open(status);
  throw Error("there is no process {}. Find its pid with `pgrep -a python`.", pid);
}

int first_live_thread(int pid) {
  if (!procfs::has_exited(pid, pid)) return pid;
  for (const int tid : procfs::thread_ids(pid)) {
    if (!procfs::has_exited(pid, tid)) return tid;
  }
  throw Error("process {} has exited, so it has no stack. If it left a core, use `pyext core`.",
              pid);
}

// A process can have only one tracer. Another `pyext dump` detaches within moments, so dumps that
// run at the same time take turns. Returns false if the process could not be paused.
bool pause_in_turn(int pid, const std::function<void(const PausedThreads&)>& inspect) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(5);
  // If no tracer is found, either the tracer has just detached, or tracing is forbidden.
  int tries_without_tracer = 20;
  while (!with_process_paused(pid, inspect)) {
    const int tracer = procfs::tracer_of(pid);
    const std::string command = procfs::command_line(tracer);
    if (command.empty()) {
      if (--tries_without_tracer == 0) return false;
      continue;
    }
    const auto words = split(command, '\0');
    const bool is_dump = words.size() > 1 && base_name(words[0]) == "pyext" &&
                         (words[1] == "dump" || words[1] == "py-spy");
    if (!is_dump || Clock::now() > deadline) return false;
    check_interrupt_now();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

std::string why_not_paused(int pid) {
  const int tracer = procfs::tracer_of(pid);
  if (tracer == 0) {
    return "ptrace is forbidden here, so the process was read while it ran, and native frames may "
           "be missing. Start a container with --cap-add=SYS_PTRACE to allow it.";
  }
  if (procfs::name(tracer, tracer) == "pyext") {
    // With this option, SIGUSR1 would go to the job, and might kill it.
    if (contains(procfs::command_line(tracer), "--pass-signals"))
      return fmt::format("`pyext run` (pid {}) holds the process, so native frames may be missing.",
                         tracer);
    return fmt::format(
        "Another pyext (pid {0}) holds the process, so native frames may be missing. If that is "
        "`pyext run`, `kill -USR1 {0}` makes it report all of them.",
        tracer);
  }
  return fmt::format(
      "The process is already traced by {} (pid {}), so native frames may be missing. For all of "
      "them, run py-native-bt in that debugger, or detach it.",
      procfs::name(tracer, tracer), tracer);
}

}  // namespace

std::string host_name() {
  utsname machine{};
  ::uname(&machine);
  return std::data(machine.nodename);
}

LiveProcess::LiveProcess(int pid, std::optional<Traced> traced)
    : traced_(traced), pid_(existing_process(pid)), live_tid_(first_live_thread(pid_)) {
  if (pid_ == ::getpid()) throw Error("process {} is pyext itself. Give another pid.", pid_);
  memory_ = Descriptor(::open(proc_file("mem").c_str(), O_RDONLY | O_CLOEXEC));
  if (!memory_ && (errno == EACCES || errno == EPERM)) {
    throw Error("no permission to trace process {}: {}", pid_, why_not_permitted(pid_));
  }
  if (!memory_ && errno != ESRCH && errno != ENOENT)
    throw Error("cannot open the memory of process {}: {}", pid_, errno_text(errno));
  if (!memory_ || open_maps().read_all(1).empty()) {
    throw Error("process {} has no memory to read: it is a kernel thread, or has just exited.",
                pid_);
  }
  files_ = files_of_process(live_tid_);
}

File LiveProcess::open_maps() const {
  return File::open(proc_file("maps"));
}

std::string LiveProcess::proc_file(std::string_view name) const {
  return fmt::format("/proc/{}/{}", live_tid_, name);
}

ProcessInfo LiveProcess::info() {
  return {pid_,
          host_name(),
          notes_,
          procfs::start_time(live_tid_),
          procfs::is_forked(pid_),
          procfs::arguments(live_tid_),
          procfs::catches_requests(live_tid_)};
}

std::optional<Clocks> LiveProcess::clocks() {
  const auto seconds = [](auto now) {
    return std::chrono::duration<double>(now.time_since_epoch()).count();
  };
  // A time namespace has a monotonic clock of its own.
  std::error_code absent;
  const bool is_shared = std::filesystem::read_symlink(proc_file("ns/time"), absent) ==
                         std::filesystem::read_symlink("/proc/self/ns/time", absent);
  Clocks now{seconds(std::chrono::system_clock::now())};
  if (is_shared) now.monotonic = seconds(std::chrono::steady_clock::now());
  return now;
}

size_t LiveProcess::read(Address address, std::span<std::byte> out) {
  const iovec local{out.data(), out.size()};
  const iovec remote{std::bit_cast<void*>(address), out.size()};
  ssize_t count = ::process_vm_readv(live_tid_, &local, 1, &remote, 1, 0);
  // Sandboxes forbid that call, and its thread may have exited. The file is slower but stays valid.
  if (count < 0 && errno != EFAULT) {
    count = ::pread(memory_.get(), out.data(), out.size(), static_cast<off_t>(address.value()));
  }
  return static_cast<size_t>(std::max<ssize_t>(count, 0));
}

void LiveProcess::read_pages(std::span<PageRead> pages) {
  const auto read_alone = [&](PageRead& page) {
    page.is_there = read(page.start, *page.bytes) == kPageBytes;
  };
  std::vector<PageRead*> expected;
  for (PageRead& page : pages) {
    // One call ends at the first page that is not there.
    if (page.is_there) {
      expected.push_back(&page);
    } else {
      read_alone(page);
    }
  }
  std::vector<iovec> local;
  std::vector<iovec> remote;
  for (std::span<PageRead*> rest = expected; !rest.empty();) {
    local.clear();
    remote.clear();
    Address end;
    for (const PageRead* page : rest.first(std::min<size_t>(rest.size(), IOV_MAX))) {
      local.push_back({page->bytes, kPageBytes});
      if (remote.empty() || page->start != end)
        remote.push_back({std::bit_cast<void*>(page->start), 0});
      remote.back().iov_len += kPageBytes;
      end = page->start + kPageBytes;
    }
    const ssize_t count =
        ::process_vm_readv(live_tid_, local.data(), local.size(), remote.data(), remote.size(), 0);
    size_t done = static_cast<size_t>(std::max<ssize_t>(count, 0)) / kPageBytes;
    if (done < local.size()) read_alone(*rest[done++]);
    rest = rest.subspan(done);
  }
}

bool LiveProcess::is_constant(Address address) const {
  const Mapping* mapping = find_holder(mappings_, address, &Mapping::range);
  return mapping && mapping->is_constant;
}

std::vector<Module> LiveProcess::modules() {
  constexpr size_t kLargestMaps = size_t{1} << 26;
  const std::string text = mappings_.empty() ? open_maps().read_all(kLargestMaps)
                                             : read_file(proc_file("maps")).value_or("");
  // A process that has exited since it was copied is still to be reported.
  if (!text.empty()) mappings_ = parse_proc_maps(text);
  return group_modules(mappings_);
}

void LiveProcess::while_stopped(const std::function<void()>& inspect) {
  if (!may_pause_)
    notes_ = {
        "The process was read while it ran, so a busy thread has no native frames, and may have a "
        "torn stack."};
  if (inspecting_ || !may_pause_ || was_refused_) {
    inspect();
    return;
  }
  const auto leave = [](LiveProcess* process) {
    process->inspecting_ = false;
    process->paused_.reset();
  };
  const std::unique_ptr<LiveProcess, decltype(leave)> on_exit(this, leave);
  inspecting_ = true;
  const bool paused =
      (traced_ ? with_tracee_paused : pause_in_turn)(pid_, [&](const PausedThreads& threads) {
        if (threads.empty()) {
          require_descriptors(2);  // Without them, the threads could not be listed.
          throw Error("process {} exited before it could be read.", pid_);
        }
        paused_ = threads;
        inspect();
      });
  if (paused) return;
  was_refused_ = true;
  notes_ = {why_not_paused(pid_)};
  inspect();
}

std::vector<Thread> LiveProcess::threads() {
  std::vector<int> tids = paused_ ? std::vector<int>() : procfs::thread_ids(pid_);
  if (paused_) std::ranges::copy(std::views::keys(*paused_), std::back_inserter(tids));
  // A name that was read just before the pause is not read again within it.
  if (!paused_) names_.clear();
  const auto name_of = [&](int tid) -> const std::string& {
    const auto [name, is_new] = names_.try_emplace(tid);
    if (is_new) name->second = procfs::name(pid_, tid);
    return name->second;
  };
  std::vector<Thread> threads;
  threads.reserve(tids.size());
  // A new thread inherits its creator's name, which then says nothing about it.
  for (const int tid : tids)
    threads.push_back({tid, name_of(tid) == name_of(pid_) ? "" : name_of(tid)});
  return threads;
}

int LiveProcess::own_thread_id(int tid) {
  if (!has_own_ids_) has_own_ids_ = procfs::is_in_inner_pid_namespace(pid_);
  return *has_own_ids_ ? procfs::innermost_id(pid_, tid) : tid;
}

uint64_t LiveProcess::wakings(int tid) {
  return procfs::wakings(pid_, tid);
}

Registers LiveProcess::registers(int tid) {
  if (paused_) {
    const auto thread = paused_->find(tid);
    if (thread != paused_->end()) {
      if (const std::optional<Registers>& registers = thread->second) return *registers;
    }
  }
  return registers_of_blocked_thread(tid);
}

Registers LiveProcess::registers_of_blocked_thread(int tid) const {
  const auto call = procfs::system_call(pid_, tid);
  if (!call) {
    const bool is_shown =
        !read_file(procfs::thread_file(pid_, tid, "syscall")).value_or("").empty();
    throw Error("{}", is_shown
                          ? "the thread is running, and was not stopped"
                          : "the thread was not stopped, and the kernel does not show where it is");
  }
  Registers registers(host_architecture());
  registers.set_sp(call->sp);
  registers.set_pc(call->pc);
  const std::span<const int> arguments = host_architecture().abi().system_call_arguments;
  for (size_t i = 0; call->number >= 0 && i < arguments.size(); ++i)
    registers.set(arguments[i], call->arguments.at(i));
  return registers;
}

}  // namespace pyext

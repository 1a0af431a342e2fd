// The process that guard.h describes.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <thread>

#include "control/guard.h"
#include "control/guard_message.h"
#include "control/pending_call.h"
#include "inspect/target/live_process.h"
#include "platform/linux/debug_registers.h"
#include "platform/linux/procfs.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};
// How long a tracer may outlast the debugger's link, as lldb-server does.
constexpr std::chrono::seconds kLongestExit{30};
// To wake the agent takes a pause, which would make an `attach` just after `detach` fail.
constexpr std::chrono::seconds kTimeToAttachAgain{1};

// The debugger's own files and pipes must not stay open because of this process.
void close_inherited_descriptors() {
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    open.push_back(static_cast<int>(parse_signed(entry.path().filename().native()).value_or(0)));
  for (const int fd : open) {
    if (fd > kGuardedMemory) ::close(fd);
  }
}

class GuardProcess {
 public:
  // The descriptor of the memory stops working if the target runs another program.
  explicit GuardProcess(int pid) : pid_(pid), tracer_(procfs::tracer_of(pid)) {
    if (::fcntl(memory_.get(), F_GETFD) < 0) throw Error("only pyext's plugins start a guard.");
  }

  void run() {
    wait_for_debugger_to_go();
    if (has_watchpoints_) clear_watchpoints(pid_, tracer_, kLongestExit);
    // The breakpoints that are there under a new tracer may be that tracer's own.
    const int tracer = procfs::tracer_of(pid_);
    if (tracer == 0 || tracer == tracer_) remove_traps();
    if (agent_ && wait_until_untraced()) wake_agent();
  }

 private:
  bool is_still_traced() const { return procfs::tracer_of(pid_) == tracer_; }

  // The link closes as the debugger dies, at about the time that the kernel lets the target go. A
  // thread that meets a breakpoint within those milliseconds cannot be saved.
  void wait_for_debugger_to_go() {
    pollfd link{STDIN_FILENO, POLLIN, 0};
    for (;;) {
      // Checking before the poll ensures that the debugger's last messages are still read.
      const bool gone = !is_still_traced() || procfs::process_of(pid_) == 0;
      if (::poll(&link, 1, gone ? 0 : static_cast<int>(kPollInterval.count())) <= 0) {
        if (gone) return;
        continue;
      }
      GuardMessage message;
      if (::recv(STDIN_FILENO, &message, sizeof message, 0) != sizeof message) return;
      if (message.kind == GuardMessage::Kind::kTrap) traps_.push_back(message);
      if (message.kind == GuardMessage::Kind::kAgent) agent_ = message.address;
      if (message.kind == GuardMessage::Kind::kRelease) traps_.clear();
      if (message.kind == GuardMessage::Kind::kWatchpoints) has_watchpoints_ = true;
      if (message.kind == GuardMessage::Kind::kNoWatchpoints ||
          message.kind == GuardMessage::Kind::kRelease)
        has_watchpoints_ = false;
    }
  }

  bool wait_until_untraced() const {
    const auto deadline = std::chrono::steady_clock::now() + kLongestExit;
    while (tracer_ != 0 && is_still_traced() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::this_thread::sleep_for(kTimeToAttachAgain);
    return procfs::tracer_of(pid_) == 0;
  }

  std::string read(Address address, size_t size) const {
    std::string bytes(size, '\0');
    const auto count =
        ::pread(memory_.get(), bytes.data(), size, static_cast<off_t>(address.value()));
    return count == std::ssize(bytes) ? bytes : "";
  }

  bool write(Address address, const std::string& bytes) const {
    return ::pwrite(memory_.get(), bytes.data(), bytes.size(),
                    static_cast<off_t>(address.value())) == std::ssize(bytes);
  }

  // The bytes that follow must match too, since another library may have taken that address.
  void remove_traps() const {
    const std::string_view planted = host_architecture().abi().breakpoint;
    for (const GuardMessage& trap : traps_) {
      const std::string now = read(trap.address, trap.code.size());
      if (!now.starts_with(planted)) continue;
      bool fits = true;
      for (size_t i = 0; i < now.size(); ++i)
        fits = fits && (now[i] == trap.code.at(i) || now[i] == planted[i % planted.size()]);
      if (fits) write(trap.address, {trap.code.data(), planted.size()});
    }
  }

  void wake_agent() const {
    if (read(agent_, 1).empty()) return;
    LiveProcess target(pid_);
    BinaryCache binaries;
    Process process(target, binaries);
    const cpython::Installation installation = cpython::find_python(process);
    if (!installation.python || !pending_call_waits_for_free(*installation.python)) return;
    target.while_stopped([&] {
      if (!target.stands_still() || read(agent_, 1).empty()) return;
      process.memory().forget();
      Transaction change(process.memory(), [this](Address address, const std::string& bytes) {
        if (!write(address, bytes)) throw Error("cannot write to process {}", pid_);
      });
      queue_pending_call(*installation.python, agent_, change);
      change.commit();
    });
  }

  int pid_;
  int tracer_;
  Descriptor memory_{kGuardedMemory};
  std::vector<GuardMessage> traps_;
  Address agent_;
  bool has_watchpoints_ = false;
};

}  // namespace

void run_guard(int pid) {
  close_inherited_descriptors();
  GuardProcess guard(pid);
  if (::daemon(0, 1) != 0) throw Error("cannot go into the background: {}", errno_text(errno));
  guard.run();
}

}  // namespace pyext::control

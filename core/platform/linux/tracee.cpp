#include "platform/linux/tracee.h"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "platform/linux/mapping.h"
#include "platform/linux/pause.h"
#include "platform/linux/procfs.h"
#include "support/text.h"

namespace pyext {
namespace {

using RegisterWords = std::array<uint64_t, sizeof(user_regs_struct) / kWord>;

template <class T>
bool transfer_registers(decltype(PTRACE_GETREGSET) request, int tid, long kind, T& registers) {
  iovec buffer{&registers, sizeof registers};
  return ::ptrace(request, tid, kind, &buffer) == 0;
}

// Older releases of gVisor report every stop as a death by this signal, which does not exist. Newer
// ones give the event of a ptrace stop without its signal.
constexpr int kStopAsSignal = 0x7f;

void mend_stop(siginfo_t& event) {
  if (event.si_code == CLD_TRAPPED && event.si_status == kSystemCallStop) return;
  const bool is_disguised = event.si_code == CLD_KILLED && event.si_status == kStopAsSignal;
  if (!is_disguised && (event.si_code != CLD_TRAPPED || event.si_status > UINT8_MAX)) return;
  siginfo_t stop{};
  if (::ptrace(PTRACE_GETSIGINFO, event.si_pid, 0, &stop) != 0) {
    if (!is_disguised) return;
    const bool is_stopped = procfs::status(event.si_pid, event.si_pid, "State") == "T";
    event.si_code = is_stopped ? CLD_STOPPED : CLD_CONTINUED;
    event.si_status = is_stopped ? SIGSTOP : SIGCONT;
  } else if (is_disguised || stop.si_signo != event.si_status) {
    const bool is_event = stop.si_code > UINT8_MAX && (stop.si_code & UINT8_MAX) == stop.si_signo;
    event.si_code = CLD_TRAPPED;
    event.si_status = is_event ? stop.si_code : stop.si_signo;
  }
}

// The vDSO makes system calls for the clocks that it cannot read itself.
Address find_system_call(int tid) {
  const auto mappings =
      parse_proc_maps(read_file(procfs::thread_file(tid, tid, "maps")).value_or(""));
  const auto vdso = std::ranges::find(mappings, kVdsoName, &Mapping::path);
  if (vdso == mappings.end()) return {};
  std::string code(static_cast<size_t>(vdso->range.end - vdso->range.start), '\0');
  const iovec local{code.data(), code.size()};
  const iovec remote{std::bit_cast<void*>(vdso->range.start), code.size()};
  if (::process_vm_readv(tid, &local, 1, &remote, 1, 0) < 0) return {};
  const size_t at = code.find(host_architecture().abi().system_call);
  return at == std::string::npos ? Address() : vdso->range.start + at;
}

// Other stops may be due first, such as the one that PTRACE_INTERRUPT has asked for. A signal that
// comes meanwhile must not run its handler now, so it is added to `held_back`.
bool run_one_instruction(int tid, std::vector<int>& held_back) {
  constexpr int kMostStops = 64;
  for (int stops = 0; stops < kMostStops; ++stops) {
    if (::ptrace(PTRACE_SINGLESTEP, tid, 0, 0) != 0) return false;
    const auto event = wait_for_event(P_PID, tid, WSTOPPED | WEXITED | WNOWAIT | __WALL);
    if (!event || event->si_code != CLD_TRAPPED) return false;
    if (event->si_status == SIGTRAP) return true;
    if (event->si_status <= UINT8_MAX) held_back.push_back(event->si_status);
  }
  return false;
}

}  // namespace

std::optional<siginfo_t> wait_for_event(idtype_t kind, int id, int options) {
  siginfo_t event{};
  if (::waitid(kind, static_cast<id_t>(id), &event, options) != 0) return std::nullopt;
  if (event.si_pid != 0) mend_stop(event);
  return event;
}

bool is_own_tracee(int pid) {
  return procfs::number(pid, pid, "TracerPid") == ::syscall(SYS_gettid);
}

std::optional<Registers> registers_of_tracee(int tid) {
  RegisterWords words{};
  if (!transfer_registers(PTRACE_GETREGSET, tid, NT_PRSTATUS, words)) return std::nullopt;
  Registers registers =
      Registers::from_kernel(host_architecture(), std::as_bytes(std::span(words)));
  Address pointer;
  if (!registers.thread_pointer() && transfer_registers(PTRACE_GETREGSET, tid, NT_ARM_TLS, pointer))
    registers.set_thread_pointer(pointer);
  return registers;
}

int event_message(int tid) {
  unsigned long message = 0;
  ::ptrace(PTRACE_GETEVENTMSG, tid, 0, &message);
  return static_cast<int>(message);
}

bool ends_its_process(int tid) {
  const auto call = procfs::system_call(tid, tid);
  return call && call->number == SYS_exit_group;
}

std::optional<int> exiting_thread(int pid) {
  std::optional<int> found;
  // The other threads can come to their stops before it.
  with_ending_tracee_paused(pid, [&](const PausedThreads& threads) {
    for (const auto& [tid, registers] : threads) {
      if (!found && ends_its_process(tid)) found = tid;
    }
  });
  return found;
}

bool obtain_consent_to_attach(int tid) {
  const Address pc = find_system_call(tid);
  RegisterWords before{};
  if (!pc || !transfer_registers(PTRACE_GETREGSET, tid, NT_PRSTATUS, before)) return false;
  const RegisterTable& table = host_architecture().registers();
  const Abi& abi = host_architecture().abi();
  RegisterWords call = before;
  const auto set = [&](int number, uint64_t value) {
    call.at(static_cast<size_t>(table.kernel_slots[static_cast<size_t>(number)])) = value;
  };
  set(table.program_counter, pc.value());
  set(abi.system_call_number, SYS_prctl);
  set(abi.system_call_arguments[0], PR_SET_PTRACER);
  set(abi.system_call_arguments[1], static_cast<uint64_t>(::getpid()));
  std::vector<int> held_back;
  const bool has_run = transfer_registers(PTRACE_SETREGSET, tid, NT_PRSTATUS, call) &&
                       run_one_instruction(tid, held_back);
  // The result is in register 0 on every architecture.
  const bool succeeded =
      has_run && registers_of_tracee(tid).value_or(Registers()).get(0) == Address();
  for (const int signal : held_back) ::syscall(SYS_tkill, tid, signal);
  return transfer_registers(PTRACE_SETREGSET, tid, NT_PRSTATUS, before) && succeeded;
}

}  // namespace pyext

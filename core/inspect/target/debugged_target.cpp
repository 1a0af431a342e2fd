#include "inspect/target/debugged_target.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <csignal>
#include <cstring>

#include "inspect/target/core_file.h"
#include "inspect/target/live_process.h"
#include "inspect/target/target_files.h"
#include "platform/linux/procfs.h"
#include "support/environment.h"
#include "support/log.h"

namespace pyext {
namespace {

bool fill(std::span<std::byte> out, const std::string& bytes) {
  if (bytes.size() == out.size()) std::memcpy(out.data(), bytes.data(), bytes.size());
  return bytes.size() == out.size();
}

std::atomic<uint64_t> device_reads = 0;

// Takes a GPU's state from the debugger.
template <class Base>
class WithDevice : public Base {
 public:
  template <class... Arguments>
  explicit WithDevice(Debugger& debugger, const Arguments&... arguments)
      : Base(arguments...), debugger_(debugger) {}

  bool has_device_memory() override { return debugger_.has_device_memory(); }
  bool read_device(Address address, std::span<std::byte> out) override {
    const bool is_read = fill(out, debugger_.read_device(address, out.size()));
    if (is_read) ++device_reads;
    return is_read;
  }
  std::optional<DeviceFocus> device_focus() override { return debugger_.device_focus(); }

 private:
  Debugger& debugger_;
};

// Takes everything from the debugger.
class RemoteTarget : public WithDevice<Target> {
 public:
  RemoteTarget(Debugger& debugger, int pid, FileRights rights = {})
      : WithDevice(debugger), debugger_(debugger), pid_(pid), rights_(std::move(rights)) {}

  ProcessInfo info() override { return {pid_, std::nullopt, {}}; }

  const Architecture& architecture() override {
    if (!architecture_) architecture_ = &ask_architecture();
    return *architecture_;
  }

  size_t read(Address address, std::span<std::byte> out) override {
    return fill(out, debugger_.read(address, out.size())) ? out.size() : 0;
  }

  std::vector<Module> modules() override {
    std::vector<Mapping> mappings = debugger_.mappings();
    std::ranges::sort(mappings, {}, [](const Mapping& m) { return m.range.start; });
    return group_modules(mappings);
  }

  TargetFiles& files() override {
    if (!files_) files_ = files_by_search({"", debugger_.files()}, rights_);
    return *files_;
  }

  std::optional<Crash> crash() override {
    // Threads can fault together. The debugger selects the one that it reports.
    if (auto crash = crash_of(debugger_.selected_thread())) return crash;
    for (const Thread& thread : debugger_.threads()) {
      if (auto crash = crash_of(thread.tid)) return crash;
    }
    const auto handed = decode_crash(environment(kCrashVariable));
    if (!handed || std::ranges::count(debugger_.threads(), handed->first.tid, &Thread::tid) == 0)
      return std::nullopt;
    return registers(handed->first.tid).pc() == handed->second ? std::optional(handed->first)
                                                               : std::nullopt;
  }

  std::vector<Thread> threads() override { return debugger_.threads(); }

  Registers registers(int tid) override {
    const RegisterTable& table = architecture().registers();
    const Registers registers = Registers::from_names(
        architecture(), debugger_.registers(tid, {table.names.begin(), table.names.end()}));
    if (!registers.get(table.program_counter) || !registers.get(table.stack_pointer))
      throw Error("the debugger has no {} registers for this thread", architecture().name());
    return registers;
  }

 private:
  // It is the one whose first register the debugger knows by name.
  const Architecture& ask_architecture() {
    try {
      for (const Architecture* each : all_architectures()) {
        const std::string first(each->registers().names.front());
        if (!debugger_.registers(debugger_.selected_thread(), {first}).empty()) return *each;
      }
    } catch (const Error& error) {
      log::failure("ask the debugger for the architecture", error);
    }
    return host_architecture();
  }

  bool stands_at_compiler_trap(int tid) {
    if (!architecture().abi().compiler_trap_is_breakpoint) return false;
    Memory memory(*this);
    return architecture().kind_of_instruction(memory, registers(tid).pc()) ==
           InstructionKind::kCompilerTrap;
  }

  std::optional<Crash> crash_of(int tid) {
    const auto signal = debugger_.signal(tid);
    if (!signal) return std::nullopt;
    if (signal->number == SIGTRAP && stands_at_compiler_trap(tid)) return Crash{tid, SIGTRAP};
    return crash_from_signal(tid, signal->number, signal->code, signal->address);
  }

  Debugger& debugger_;
  int pid_;
  FileRights rights_;
  std::unique_ptr<TargetFiles> files_;
  const Architecture* architecture_ = nullptr;
};

// Takes only registers and signals from the debugger.
class LocalTarget final : public RemoteTarget {
 public:
  LocalTarget(Debugger& debugger, int pid) : RemoteTarget(debugger, pid), process_(pid) {}

  ProcessInfo info() override { return info_ ? *info_ : info_.emplace(process_.info()); }
  std::string identity() override { return process_.identity(); }
  std::optional<Clocks> clocks() override { return process_.clocks(); }
  size_t read(Address address, std::span<std::byte> out) override {
    return process_.read(address, out);
  }
  std::vector<Module> modules() override { return process_.modules(); }
  TargetFiles& files() override { return process_.files(); }
  std::vector<Thread> threads() override { return process_.threads(); }
  int own_thread_id(int tid) override { return process_.own_thread_id(tid); }
  const Architecture& architecture() override { return host_architecture(); }

  // lldb takes a process behind a remote stub for a local one, and its pid may be in use here too.
  bool is_the_debugged_process(Debugger& debugger) {
    const Registers state = registers(debugger.selected_thread());
    // After a stack overflow the stack pointer points at no memory.
    const Address probe = state.thread_pointer().value_or(state.sp());
    std::array<std::byte, 64> here{};
    return debugger.read(probe, here.size()) == text_of(std::span(here).first(read(probe, here)));
  }

 private:
  LiveProcess process_;
  std::optional<ProcessInfo> info_;
};

std::unique_ptr<Target> direct_target(Debugger& debugger, const Origin& origin, Target* before) {
  try {
    if (!origin.core_path.empty()) {
      return std::make_unique<WithDevice<CoreFile>>(debugger, origin.core_path,
                                                    FileSearch{"", debugger.files()});
    }
    if (!origin.local) return nullptr;
    auto local = std::make_unique<LocalTarget>(debugger, origin.pid);
    const bool is_known = before && before->identity() == local->identity();
    if (is_known || local->is_the_debugged_process(debugger)) return local;
    return nullptr;
  } catch (const Error& error) {
    log::failure("read the target directly, and will ask the debugger", error);
    return nullptr;  // The debugger may be able to read what pyext cannot.
  }
}

// The rights of a process on another machine mean nothing here, and its debugger's apply.
FileRights rights_of(Debugger& debugger, const Origin& origin) {
  if (!origin.core_path.empty()) return {std::nullopt, owner_of(origin.core_path)};
  try {
    // gdbserver may run on this machine.
    if (!LocalTarget(debugger, origin.pid).is_the_debugged_process(debugger)) return {};
  } catch (const Error& error) {
    log::failure("tell whether the process is on this machine", error);
    if (!origin.local) return {};
  }
  return {user_of_thread(origin.pid), std::nullopt};
}

}  // namespace

std::unique_ptr<Target> target_of(Debugger& debugger, Target* before) {
  const auto origin = debugger.origin();
  if (!origin) {
    throw Error("there is no process. Run the program, attach to one, or open a core file.");
  }
  if (auto target = direct_target(debugger, *origin, before)) return target;
  return std::make_unique<RemoteTarget>(debugger, origin->pid, rights_of(debugger, *origin));
}

uint64_t device_read_count() {
  return device_reads;
}

bool write_directly(Target& target, int tid, Address address, std::string bytes) {
  const iovec local{bytes.data(), bytes.size()};
  const iovec remote{std::bit_cast<void*>(address), bytes.size()};
  return dynamic_cast<LocalTarget*>(&target) != nullptr &&
         procfs::process_of(procfs::number(tid, tid, "TracerPid")) != ::getpid() &&
         ::process_vm_writev(tid, &local, 1, &remote, 1, 0) == std::ssize(bytes);
}

}  // namespace pyext

#include "control/children.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "control/child_programs.h"
#include "inspect/symbols/loader.h"
#include "inspect/target/target_files.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::control {
namespace {

// A fork's handlers may wait for a lock that a held thread has.
constexpr std::chrono::seconds kLongestBirth{5};

bool has_native_breakpoints(Host& host) {
  return std::ranges::any_of(host.debugger().breakpoints(), [](const Breakpoint& each) {
    return each.enabled && !each.location.empty();
  });
}

Address find_jump(Process& process, Address function) {
  const std::string_view jump = process.architecture().abi().scratch_jump;
  Library* library = process.libraries().at(function);
  if (jump.empty() || !library || !library->binary()) return {};
  const ElfFile& elf = library->binary()->elf();
  // A breakpoint instruction is as short as any, and so gives their alignment.
  const size_t alignment = process.architecture().abi().breakpoint.size();
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 ||
        segment.p_offset > elf.bytes().size())
      continue;
    const std::string_view code = text_of(elf.bytes()).substr(segment.p_offset, segment.p_filesz);
    for (size_t at = code.find(jump); at != std::string_view::npos; at = code.find(jump, at + 1)) {
      if ((segment.p_vaddr + at) % alignment == 0)
        return library->load_address(segment.p_vaddr + at);
    }
  }
  return {};
}

// With the meaning that kill() gives to `target`.
bool is_aimed_at(int target, int sender, int pid) {
  if (target > 0) return target == pid;
  return target == -1 || ::getpgid(pid) == (target == 0 ? ::getpgid(sender) : -target);
}

}  // namespace

void ChildWatch::update(Host& host, bool has_requests) {
  policy_ = host.debugger().child_policy();
  is_wanted_ = policy_ != ChildPolicy::kIgnore && (has_requests || has_native_breakpoints(host));
  if ((!is_wanted_ && !process_.is_child) || !functions_.empty() || !host.has_process() ||
      host.is_core())
    return;
  try {
    find_functions(host.stop().process());
  } catch (const Error& error) {
    log::failure("find the functions that start a child", error);
  }
}

void ChildWatch::find_functions(Process& process) {
  // glibc's system() and popen() call posix_spawn.
  constexpr auto kNames = std::to_array<std::pair<std::string_view, Function>>({
      {"fork", Function::kFork},
      {"vfork", Function::kVfork},
      {"posix_spawn", Function::kSpawn},
      {"posix_spawnp", Function::kSpawn},
      {"execve", Function::kExec},
      {"_exit", Function::kExit},
      {"kill", Function::kKill},
  });
  const auto fork = find_in_c_runtime(process, "fork");
  if (!fork) return;  // The loader has an _exit of its own.
  Library& library = *process.libraries().at(*fork);
  for (const auto& [name, function] : kNames) {
    if (const auto address = library.find(name)) functions_[*address] = function;
  }
  plain_fork_ = library.find("_Fork").value_or(*fork);
}

void ChildWatch::add_traps(std::vector<Address>& out) const {
  const bool watches_births = is_wanted_ && (policy_ == ChildPolicy::kFollow || !births_.has_told);
  for (const auto& [address, function] : functions_) {
    bool needed = function < Function::kExec ? watches_births : process_.is_child;
    if (function == Function::kKill) needed = needed || has_followed_;
    if (needed) out.push_back(address);
  }
  if (const auto own = births_.calls.find(process_.number); own != births_.calls.end()) {
    for (const Births::Call& call : own->second) out.push_back(call.returns_to);
  }
}

bool ChildWatch::has_trap(Address pc) const {
  std::vector<Address> traps;
  add_traps(traps);
  return std::ranges::count(traps, pc) > 0;
}

Action ChildWatch::on_trap(Address pc, bool has_requests, Host& host) {
  const auto found = functions_.find(pc);
  if (found == functions_.end()) {
    on_return(pc, host);
    return {};
  }
  try {
    const Registers registers = host.stop().process().target().registers(host.selected_thread());
    if (found->second < Function::kExec)
      return on_birth(found->second, registers, has_requests, host);
    if (release_children(found->second, registers, host)) hold(pc, host);
  } catch (const ReadError& error) {
    log::failure("read the command of a child", error);  // The call itself will fail.
  }
  return {};
}

Birth ChildWatch::birth_at(Function function, const Registers& registers, Host& host) {
  Process& process = host.stop().process();
  if (function == Function::kSpawn) {
    const ChildCommand command =
        read_child_command(process.memory(), registers.argument(1), registers.argument(4));
    return may_run_python(command, process) ? Birth::kSpawn : Birth::kUnfollowed;
  }
  if (const auto command = command_of_subprocess(host))
    return may_run_python(*command, process) ? Birth::kForkToExec : Birth::kUnfollowed;
  return function == Function::kVfork ? Birth::kForkToExec : Birth::kFork;
}

Action ChildWatch::on_birth(Function function, const Registers& registers, bool has_requests,
                            Host& host) {
  update(host, has_requests);
  if (!is_wanted_) return {};
  const Birth birth = birth_at(function, registers, host);
  if (policy_ == ChildPolicy::kTell) {
    if (birth == Birth::kUnfollowed || std::exchange(births_.has_told, true)) return {};
    return Action::notify(host.colours().warning(std::string(kChildNotFollowed)) + "\n");
  }

  const auto now = std::chrono::steady_clock::now();
  for (auto& [process, calls] : births_.calls) {
    std::erase_if(calls, [&](const auto& call) { return now - call.began > kLongestBirth; });
  }
  end_births_if_idle(host);
  if (births_.kind != Birth::kNone && (births_.kind != birth || birth == Birth::kSpawn)) {
    hold(registers.pc(), host);
    return {};
  }
  const auto returns_to = registers.return_address(host.stop().process().memory());
  if (!returns_to) return {};
  births_.calls[process_.number].push_back({host.selected_thread(), *returns_to, now});
  if (std::exchange(births_.kind, birth) != birth) host.debugger().expect_child(birth);
  has_followed_ = has_followed_ || birth != Birth::kUnfollowed;
  // The child of a vfork shares its parent's memory and breakpoints, and blocks the parent. gdb can
  // neither release it then, nor stop all processes. A fork does all that a vfork promises.
  if (function == Function::kVfork && birth != Birth::kUnfollowed)
    host.debugger().set_pc(plain_fork_);
  return {};
}

void ChildWatch::on_return(Address pc, Host& host) {
  const int tid = host.debugger().selected_thread();
  std::erase_if(births_.calls[process_.number],
                [&](const Births::Call& call) { return call.tid == tid && call.returns_to == pc; });
  end_births_if_idle(host);
}

void ChildWatch::end_births_if_idle(Host& host) {
  std::erase_if(births_.calls, [](const auto& entry) { return entry.second.empty(); });
  if (births_.calls.empty() && std::exchange(births_.kind, Birth::kNone) != Birth::kNone)
    host.debugger().expect_child(Birth::kNone);
}

// Returns whether the thread must wait for the debugger to release any.
bool ChildWatch::release_children(Function function, const Registers& registers, Host& host) {
  Process& process = host.stop().process();
  const int own = process.target().info().pid;
  std::vector<int> children = host.debugger().followed_children();
  if (function == Function::kKill) {
    const auto target = static_cast<int32_t>(registers.argument(0).value());
    const auto signal = static_cast<int32_t>(registers.argument(1).value());
    if (signal != SIGTERM && signal != SIGKILL) return false;
    std::erase_if(children, [&](int pid) { return !is_aimed_at(target, own, pid); });
  } else {
    std::erase_if(children, [&](int pid) { return pid != own; });
  }
  if (function == Function::kExec) {
    const ChildCommand command =
        read_child_command(process.memory(), registers.argument(0), registers.argument(1));
    // A search along PATH tries files that do not exist.
    if (!process.target().files().open(command.program) || may_run_python(command, process))
      return false;
  }
  for (const int pid : children) host.debugger().release_child(pid);
  return !children.empty();
}

// The thread stands at a function's first instruction, where the scratch register holds nothing.
void ChildWatch::hold(Address pc, Host& host) {
  Process& process = host.stop().process();
  if (!jump_) jump_ = find_jump(process, pc);
  if (!jump_) return;
  host.debugger().set_register(std::string(process.architecture().abi().scratch_register), pc);
  host.debugger().set_pc(jump_);
}

void ChildWatch::program_ended(Host& host) {
  functions_.clear();
  jump_ = {};
  births_.calls.erase(process_.number);
  end_births_if_idle(host);
}

}  // namespace pyext::control

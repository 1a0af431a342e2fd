#include "inspect/diagnose/crashes/incident.h"

#include <algorithm>
#include <csignal>
#include <ranges>

#include "inspect/diagnose/abort.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/fault.h"
#include "inspect/stack/first_fault.h"

namespace pyext::diagnose {
namespace {

// A handler may end the process with another signal, or with exit().
std::optional<Crash> first_fault_of(Process& process, const ProcessStacks& stacks,
                                    const ThreadStack& thread) {
  if (stacks.crash && stacks.crash->by_processor) return stacks.crash;
  for (const Frame& frame : thread.frames | std::views::reverse) {
    if (!frame.site->signal_trampoline) continue;
    if (auto fault = handled_fault(process, thread.tid, frame.sp, 0)) return fault;
  }
  return std::nullopt;
}

// With kill(), as some handlers use it, another thread than the one that aborted may get the
// signal.
const ThreadStack& thread_that_aborted(const ProcessStacks& stacks, const ThreadStack& signalled) {
  const auto found = std::ranges::find_if(stacks.threads, [](const ThreadStack& thread) {
    return !callers_of_abort(thread.frames).empty();
  });
  return found == stacks.threads.end() ? signalled : *found;
}

Incident at_fault(Stop& stop, const ProcessStacks& stacks, const ThreadStack& thread,
                  const Crash& fault) {
  Incident incident{stop, stacks, thread, fault, false, frames_from_fault(fault, thread)};
  Memory& memory = incident.memory();
  const Architecture& cpu = stop.process().architecture();
  const auto saved = fault.context ? cpu.saved_registers(memory, fault.context) : std::nullopt;
  incident.registers = saved.value_or(thread.registers);
  if (fault.signal != SIGSEGV && fault.signal != SIGBUS) return incident;
  incident.address = fault.address;
  constexpr int64_t kWidestAccess = 64;
  for (const MemoryAccess& access : cpu.accesses(memory, incident.registers)) {
    if (!incident.address && !memory.try_read<char>(access.address))
      incident.address = access.address;
    if (incident.address && access.address <= *incident.address &&
        *incident.address - access.address < kWidestAccess)
      incident.base = access.base;
  }
  return incident;
}

}  // namespace

bool Incident::is_segfault() const {
  return fault && fault->signal == SIGSEGV;
}

bool Incident::used_null() const {
  constexpr uint64_t kLargestStructure = 1 << 20;
  return is_segfault() && address && address->value() < kLargestStructure;
}

bool Incident::ran_off_memory() const {
  constexpr uint64_t kSmallestPage = 4096;
  if (!is_segfault() || !address || used_null() || *address == registers.pc() || frames.empty())
    return false;
  // The data of a freed block of malloc() starts two words into its page.
  const uint64_t in_page = address->value() % kSmallestPage;
  const auto code = std::ranges::find_if_not(frames, is_runtime_frame);
  return in_page < 2 * kWord && code != frames.end() && !is_python(*code) &&
         !is_interpreter_frame(*code) &&
         memory().try_read<char>(*address - in_page - 1).has_value();
}

const cpython::Python* Incident::python() const {
  const auto& found = stop.installation().python;
  return found ? &*found : nullptr;
}

std::vector<Address> Incident::register_values() const {
  const RegisterTable& table = registers.architecture().registers();
  std::vector<Address> values;
  for (int number = 0; number < table.count(); ++number) {
    const auto value = registers.get(number);
    if (value && number != table.program_counter && number != table.thread_pointer)
      values.push_back(*value);
  }
  return values;
}

std::vector<Address> Incident::words(size_t count) const {
  constexpr int64_t kMostBytesOfFrame = 4096;
  constexpr size_t kMostFrames = 64;
  std::vector<Address> found = register_values();
  // abort() has saved the registers of its caller.
  const Frame* first = aborted && !fault ? frames.data() - 1 : frames.data();
  const std::span<const Frame> own(first, frames.data() + std::min(count + 1, frames.size()));
  for (size_t i = 0; i + 1 < std::min(own.size(), kMostFrames); ++i) {
    const Address end = own[i + 1].sp;
    if (!own[i].sp || end <= own[i].sp) continue;
    const Address start = end - own[i].sp > kMostBytesOfFrame ? end - kMostBytesOfFrame : own[i].sp;
    std::ranges::copy(memory().words({start, end}, kMostBytesOfFrame), std::back_inserter(found));
  }
  return found;
}

size_t Incident::native_depth() const {
  return static_cast<size_t>(std::ranges::find_if(frames, is_python) - frames.begin());
}

Finding Incident::finding(std::string kind, std::string cause, std::string remedy) const {
  return {std::move(kind), std::move(cause), {thread.tid}, {}, {}, std::move(remedy)};
}

std::optional<Incident> find_incident(Stop& stop, const ProcessStacks& stacks) {
  const ThreadStack* thread = dying_thread(stacks);
  if (!thread) return std::nullopt;
  if (const auto fault = first_fault_of(stop.process(), stacks, *thread))
    return at_fault(stop, stacks, *thread, *fault);
  if (!stacks.crash) return std::nullopt;
  if (stacks.crash->signal == SIGABRT) {
    const ThreadStack& aborter = thread_that_aborted(stacks, *thread);
    if (const auto callers = callers_of_abort(aborter.frames); !callers.empty())
      return Incident{stop, stacks, aborter, std::nullopt, true, callers, aborter.registers};
  }
  return Incident{stop, stacks, *thread, std::nullopt, false, thread->frames, thread->registers};
}

bool put_first(Finding cause, std::vector<Finding>& findings) {
  findings.insert(findings.begin(), std::move(cause));
  return true;
}

Finding* find_kind(std::vector<Finding>& findings, std::string_view kind) {
  const auto found = std::ranges::find(findings, kind, &Finding::kind);
  return found == findings.end() ? nullptr : &*found;
}

}  // namespace pyext::diagnose

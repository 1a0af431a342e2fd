#include "inspect/unwind/unwinder.h"

#include <algorithm>
#include <array>
#include <bit>

#include "inspect/unwind/expression.h"
#include "inspect/unwind/frame_rules.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

Registers apply_rule(const FrameRule& rule, const Registers& callee, Memory& memory) {
  const auto cfa = evaluate(rule.cfa, callee, Address(), memory);
  if (!cfa) throw Error("the next frame needs a register that is not known");
  // libdw's defaults call some registers undefined in a function that leaves them alone.
  Registers caller = callee.callee_saved();
  caller.set_sp(*cfa);
  for (const FrameRule::SavedRegister& saved : rule.saved) {
    auto value = evaluate(saved.operations, callee, *cfa, memory);
    if (value && saved.in_memory) value = memory.try_read<Address>(*value);
    if (value) caller.set(saved.number, *value);
  }
  const auto return_address = caller.get(rule.return_register);
  if (!return_address &&
      std::ranges::count(rule.saved, rule.return_register, &FrameRule::SavedRegister::number) == 0)
    throw Error("the next frame needs a register that is not known");
  if (!return_address) throw Error("the stack cannot be read at {}", hex(*cfa - kWord));
  caller.set_pc(*return_address);
  return caller;
}

}  // namespace

Unwinder::Unwinder(Process& process) : process_(process), rules_(process.lasting<FrameRules>()) {}

NativeStack Unwinder::unwind(const Registers& innermost) {
  return unwind(innermost, log::Level::kDebug);
}

NativeStack Unwinder::unwind_sample(const Registers& innermost) {
  return unwind(innermost, log::Level::kTrace);
}

NativeStack Unwinder::unwind(const Registers& innermost, log::Level level) {
  log_level_ = level;
  empty_frames_ = 0;
  // No code lies above the stack and the libraries, so any higher bits are a signature.
  const Address highest = std::max(innermost.sp(), process_.libraries().end());
  const bool is_signed = innermost.architecture().abi().signs_return_addresses;
  address_mask_ = UINT64_MAX >> (is_signed ? std::countl_zero(highest.value() | 1) : 0);
  NativeStack stack;
  std::optional<Registers> registers = innermost;
  bool interrupted = true;
  bool guessed = false;
  try {
    while (registers) {
      check_interrupt();
      if (stack.frames.size() == kMaxFrames) {
        throw Error("pyext reads at most {} frames of a thread", with_commas(kMaxFrames));
      }
      NativeFrame& frame = stack.frames.emplace_back(NativeFrame{
          registers->pc(), registers->sp(), registers->sp(), interrupted, false, guessed});
      registers = step(frame, *registers, guessed);
      interrupted = frame.signal_trampoline;
    }
  } catch (const Error& error) {
    stack.why_cut = error.what();
    log::at(log_level_, "the stack at {} ends after {}: {}", hex(innermost.sp()),
            count_of(stack.frames.size(), "frame"), stack.why_cut);
  }
  return stack;
}

std::optional<Registers> Unwinder::step(NativeFrame& frame, const Registers& registers,
                                        bool& guessed) {
  std::optional<Registers> caller;
  const FrameRule* rule = rules_.at(frame.instruction(), process_.libraries());
  if (is_bare_trampoline(frame.pc, rule)) {
    frame.signal_trampoline = true;
    guessed = false;
    caller = registers.architecture().saved_registers(process_.memory(), frame.sp);
    if (!caller) throw Error("the stack cannot be read at {}", hex(frame.sp));
    return caller;
  }
  if (rule) {
    if (rule->outermost) return std::nullopt;
    frame.signal_trampoline = rule->signal_trampoline;
    caller = apply_rule(*rule, registers, process_.memory());
    guessed = false;
    // A handler may run on a stack of its own, so the next frame can be anywhere.
    if (frame.signal_trampoline) return caller;
    caller->set_pc(without_signature(caller->pc()));
  } else {
    Library* library = process_.libraries().at(frame.instruction());
    if (library && library->is_entry_code(frame.instruction())) return std::nullopt;
    caller = guess_caller(frame, registers, guessed);
  }
  if (!caller->pc()) {
    // Some C libraries end a thread's stack this way.
    const Library* library = process_.libraries().at(frame.pc);
    if (library && library->is_c_runtime()) return std::nullopt;
    frame.end = std::max(caller->sp(), frame.sp);
    throw Error("the next return address is 0, as on an overwritten stack or a coroutine's own");
  }
  require_progress(frame, *caller);
  frame.end = caller->sp();
  return caller;
}

Registers Unwinder::guess_caller(const NativeFrame& frame, const Registers& registers,
                                 bool& guessed) {
  log::at(log_level_, "will guess the caller of {}: {}", hex(frame.pc),
          why_no_rule(frame.instruction()));
  std::optional<Registers> caller = frame.interrupted ? step_from_entry(registers) : std::nullopt;
  // A call to where there is no memory has run nothing yet, so its caller is certain.
  guessed = !caller || process_.memory().try_read<char>(frame.pc).has_value();
  if (!caller) caller = step_by_frame_pointer(registers);
  if (!caller) throw Error(why_no_rule(frame.instruction()));
  return *caller;
}

// Where a call pushes nothing, a frame can be empty: libffi keeps its record in its caller's.
void Unwinder::require_progress(const NativeFrame& frame, const Registers& caller) {
  constexpr int kMostEmptyFrames = 4;
  const bool may_be_empty = caller.architecture().pushed_by_call() == 0 && caller.pc() != frame.pc;
  empty_frames_ = caller.sp() == frame.sp && !frame.interrupted ? empty_frames_ + 1 : 0;
  if (caller.sp() < frame.sp || empty_frames_ > (may_be_empty ? kMostEmptyFrames : 0))
    throw Error("the stack is damaged: the next frame would lie inside this one");
}

// musl and the vDSO of aarch64 have no rule for it, and the one found may be its neighbour's.
bool Unwinder::is_bare_trampoline(Address pc, const FrameRule* rule) {
  const Library* library = process_.libraries().at(pc);
  return (!rule || (library && library->path() == kVdsoName)) &&
         process_.architecture().is_signal_trampoline(process_.memory(), pc);
}

// For a function that has not touched the stack yet.
std::optional<Registers> Unwinder::step_from_entry(const Registers& registers) {
  const Address return_address =
      without_signature(registers.return_address(process_.memory()).value_or(Address()));
  if (!return_address || !follows_call(return_address)) {
    log::at(log_level_, "rejected a function's entry at {}: no return address is where it would be",
            hex(registers.pc()));
    return std::nullopt;
  }
  Registers caller = registers.callee_saved();
  caller.set_pc(return_address);
  caller.set_sp(registers.sp() + registers.architecture().pushed_by_call());
  return caller;
}

std::optional<Registers> Unwinder::step_by_frame_pointer(const Registers& registers) {
  constexpr int64_t kLargestFrame = 1 << 20;
  const auto pointer = registers.frame_pointer();
  const auto reject = [&](std::string_view why) {
    log::at(log_level_, "rejected the frame pointer at {}: {}", hex(registers.pc()), why);
    return std::nullopt;
  };
  if (!pointer) return reject("its register is not known");
  if (*pointer < registers.sp() || *pointer - registers.sp() > kLargestFrame)
    return reject("it does not point into this part of the stack");
  const auto record = process_.memory().try_read<std::array<Address, 2>>(*pointer);
  if (!record) return reject("it points to memory that cannot be read");
  const Address return_address = without_signature((*record)[1]);
  if (!process_.memory().try_read<char>(return_address - 1))
    return reject("the return address beside it is in no code that can be read");
  if (!follows_call(return_address)) return reject("the return address beside it follows no call");
  Registers caller(registers.architecture());
  caller.set_frame_pointer((*record)[0]);
  caller.set_pc(return_address);
  caller.set_sp(*pointer + (2 * kWord));
  // Where a call pushes nothing, the record can be anywhere in its frame, and the caller's stack
  // pointer further up. The caller's own rule says how far that is from the caller's record.
  if (registers.architecture().registers().link_register) {
    const int64_t missing = distance_to_own_record(caller);
    if (missing > 0 && missing < kLargestFrame)
      caller.set_sp(caller.sp() + static_cast<uint64_t>(missing));
  }
  return caller;
}

// From where a frame's rule expects its record to where its frame pointer shows it; 0 if unknown.
int64_t Unwinder::distance_to_own_record(const Registers& frame) {
  const FrameRule* rule = rules_.at(frame.pc() - 1, process_.libraries());
  const auto cfa = rule ? evaluate(rule->cfa, frame, Address(), process_.memory()) : std::nullopt;
  if (!cfa) return 0;
  for (const FrameRule::SavedRegister& saved : rule->saved) {
    if (saved.number != frame.architecture().registers().frame_pointer) continue;
    const auto expected = evaluate(saved.operations, frame, *cfa, process_.memory());
    if (expected) return frame.frame_pointer().value_or(*expected) - *expected;
  }
  return 0;
}

bool Unwinder::follows_call(Address address) {
  return process_.architecture().follows_call(process_.memory(), address);
}

std::string Unwinder::why_no_rule(Address pc) {
  Library* library = process_.libraries().at(pc);
  if (!library) {
    return fmt::format("{} is in no library (generated code, or a damaged stack)", hex(pc));
  }
  if (!library->binary() ||
      (!library->has_file() && !library->binary()->elf().section(".eh_frame")))
    return fmt::format("for {}, {}", library->path(), library->problem());
  if (library->binary()->elf().is_cut_short())
    return fmt::format("{} is cut short, and lacks the unwind information for {}", library->path(),
                       hex(pc));
  return fmt::format("{} has no unwind information for {}", library->name(), hex(pc));
}

}  // namespace pyext

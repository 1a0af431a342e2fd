#include "inspect/unwind/unwinder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <utility>

#include "inspect/unwind/expression.h"
#include "inspect/unwind/frame_rules.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

bool is_for_sample(log::Level level) {
  return level == log::Level::kTrace;
}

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

Unwinder::Unwinder(Process& process)
    : process_(process),
      rules_(process.lasting<FrameRules>()),
      search_(process),
      jit_objects_(process) {
  for (const Library& library : process.libraries().all()) {
    if (library.path() == kVdsoName) vdso_ = library.range();
  }
}

NativeStack Unwinder::unwind(const Registers& innermost) {
  return unwind(innermost, log::Level::kDebug);
}

NativeStack Unwinder::unwind_sample(const Registers& innermost) {
  return unwind(innermost, log::Level::kTrace);
}

NativeStack Unwinder::unwind(const Registers& innermost, log::Level level) {
  log_level_ = level;
  // No code lies above the stack and the libraries, so any higher bits are a signature.
  const Address highest = std::max(innermost.sp(), process_.libraries().end());
  const bool is_signed = innermost.architecture().abi().signs_return_addresses;
  address_mask_ = UINT64_MAX >> (is_signed ? std::countl_zero(highest.value() | 1) : 0);
  search_.begin_thread();
  NativeStack stack = run(innermost, {.next = {.interrupted = true}});
  if (stack.why_cut.empty() || is_for_sample(level)) return stack;
  return without_wrong_rule(innermost, std::move(stack));
}

NativeStack Unwinder::run(const Registers& innermost, Pass pass) {
  empty_frames_ = 0;
  NativeStack& stack = pass.stack;
  std::optional<Registers> registers = innermost;
  try {
    while (registers) {
      check_interrupt();
      if (stack.frames.size() == kMaxFrames) {
        throw Error("pyext reads at most {} frames of a thread", with_commas(kMaxFrames));
      }
      NativeFrame& frame = stack.frames.emplace_back(std::exchange(pass.next, {}));
      frame.pc = registers->pc();
      frame.sp = frame.end = registers->sp();
      registers = step(pass, *registers);
      pass.next.interrupted = frame.signal_trampoline;
    }
    stack.lost_at.reset();
  } catch (const Error& error) {
    stack.why_cut = error.what();
    log::at(log_level_, "the stack at {} ends after {}: {}", hex(innermost.sp()),
            count_of(stack.frames.size(), "frame"), stack.why_cut);
    // What the code says is proved only by the rest of the stack.
    for (NativeFrame& frame : stack.frames) frame.guessed |= frame.recovery == Recovery::kByCode;
  }
  return std::move(stack);
}

// Assembly code may have a rule that leaves out what it does to the stack. The frames after it are
// then no frames, and sooner or later one of them follows no call.
NativeStack Unwinder::without_wrong_rule(const Registers& innermost, NativeStack cut) {
  constexpr size_t kDeepest = 10'000;
  constexpr size_t kMostSuspects = 4;
  if (!search_.is_supported() || cut.frames.size() > kDeepest) return cut;
  const auto bad = std::ranges::find_if(cut.frames, [&](const NativeFrame& frame) {
    return !frame.interrupted && !frame.signal_trampoline && !follows_call(frame.pc);
  });
  if (bad == cut.frames.end() && cut.lost_at) return cut;
  const auto end = static_cast<size_t>(bad - cut.frames.begin());
  for (size_t suspect = end - std::min(end, kMostSuspects); suspect < end; ++suspect) {
    NativeStack again = run(innermost, {.next = {.interrupted = true}, .distrusted = suspect});
    if (again.why_cut.empty()) return again;
  }
  cut.lost_at.reset();  // It is damaged, and the diagnosis needs to see that.
  return cut;
}

std::optional<Registers> Unwinder::step(Pass& pass, const Registers& registers) {
  NativeFrame& frame = pass.stack.frames.back();
  const size_t position = pass.stack.frames.size() - 1;
  std::optional<Registers> caller;
  const FrameRule* rule = rules_.at(frame.instruction(), process_.libraries());
  if (is_bare_trampoline(frame.pc, rule)) {
    frame.signal_trampoline = true;
    caller = registers.architecture().saved_registers(process_.memory(), frame.sp);
    if (!caller) throw Error("the stack cannot be read at {}", hex(frame.sp));
    return caller;
  }
  if (rule) {
    if (rule->outermost) return std::nullopt;
    frame.signal_trampoline = rule->signal_trampoline;
    // A handler may run on a stack of its own, so the next frame can be anywhere.
    if (frame.signal_trampoline) return apply_rule(*rule, registers, process_.memory());
    const bool lacks_register = !evaluate(rule->cfa, registers, Address(), process_.memory());
    // A sample need not load the disassembler, as the pause will bring the register.
    if ((lacks_register && !is_for_sample(log_level_)) || pass.distrusted == position ||
        is_doubtful(*rule, frame))
      caller = caller_by_code(pass, registers, true);
    if (!caller && lacks_register && !pass.stack.lost_at) pass.stack.lost_at = position;
    if (!caller) caller = apply_rule(*rule, registers, process_.memory());
    caller->set_pc(without_signature(caller->pc()));
  } else {
    Library* library = process_.libraries().at(frame.instruction());
    if (library && library->is_entry_code(frame.instruction())) return std::nullopt;
    caller = caller_without_rule(pass, registers);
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

// Whether the rule says that the function has no frame, though it seems to have made one.
bool Unwinder::is_doubtful(const FrameRule& rule, const NativeFrame& frame) {
  if (!rule.untouched_for || !search_.is_supported()) return false;
  // Without a frame it could not have aligned the stack for a call.
  if (!frame.interrupted) return !process_.libraries().at(frame.instruction())->is_c_runtime();
  return process_.architecture().moves_stack_pointer(
      process_.memory(), {frame.instruction() - *rule.untouched_for, frame.instruction()});
}

std::optional<Registers> Unwinder::caller_by_code(Pass& pass, const Registers& registers,
                                                  bool has_rule) {
  const NativeFrame& frame = pass.stack.frames.back();
  if (!search_.is_supported() || (!frame.interrupted && !follows_call(frame.pc)))
    return std::nullopt;
  std::optional<Registers> caller = search_.by_return(registers, !frame.interrupted);
  if (!caller) {
    Library* library = has_rule ? process_.libraries().at(frame.instruction()) : nullptr;
    auto function = library ? function_around(frame.instruction(), *library) : std::nullopt;
    // The cold part of a function has a rule of its own, but no call leads there.
    const FrameRule* first = function ? rules_.at(function->start, process_.libraries()) : nullptr;
    if (!first || !first->untouched_for) function.reset();
    caller = search_.by_entry(registers, function);
  }
  if (caller) pass.next.recovery = Recovery::kByCode;
  log::at(log_level_, "the code at {} {} its caller", hex(frame.pc),
          caller ? "leads to" : "does not tell");
  return caller;
}

Registers Unwinder::caller_without_rule(Pass& pass, const Registers& registers) {
  const NativeFrame& frame = pass.stack.frames.back();
  const std::string why = why_no_rule(frame.instruction());
  log::at(log_level_, "will look for the caller of {}: {}", hex(frame.pc), why);
  // A call to where there is no memory has run nothing yet, so its caller is certain.
  const bool has_code = process_.memory().try_read<char>(frame.pc).has_value();
  const bool in_library = process_.libraries().at(frame.instruction()) != nullptr;
  if (frame.interrupted && ((!has_code && !in_library) || could_not_be_fetched(pass.stack))) {
    pass.next.guessed = has_code;
    if (const auto caller = step_from_entry(registers)) return *caller;
  }
  pass.next.guessed = false;
  if (const auto caller = caller_by_code(pass, registers, false)) return *caller;

  // This comes second, as it opens every library, and a live process is waiting.
  const bool is_generated = has_code && !in_library;
  if (const auto* object = is_generated ? jit_objects_.at(frame.instruction()) : nullptr) {
    const auto rule = rule_in_object(*object->binary, frame.instruction());
    if (rule && evaluate(rule->cfa, registers, Address(), process_.memory())) {
      Registers caller = apply_rule(*rule, registers, process_.memory());
      caller.set_pc(without_signature(caller.pc()));
      return caller;
    }
  }

  if (has_code && !pass.stack.lost_at) pass.stack.lost_at = pass.stack.frames.size() - 1;
  if (!pass.may_guess) throw Error(why);
  pass.next.guessed = true;
  // A link register holds the latest return address. The top of a stack may hold any old one.
  const bool has_link = registers.architecture().registers().link_register.has_value();
  auto caller = frame.interrupted && has_link ? step_from_entry(registers) : std::nullopt;
  if (!caller) caller = step_by_frame_pointer(registers);
  if (!caller || !may_have_called(caller->pc(), frame.pc)) throw Error(why);
  return *caller;
}

// Whether the last frame has faulted at its pc itself, as after a call through a wild pointer.
bool Unwinder::could_not_be_fetched(const NativeStack& stack) {
  const Address pc = stack.frames.back().pc;
  if (stack.frames.size() == 1) {
    const std::optional<Crash> crash = process_.target().crash();
    return crash && crash->signal == SIGSEGV && crash->address == pc;
  }
  const Address context = stack.frames[stack.frames.size() - 2].sp;
  const auto fault = process_.architecture().saved_fault(process_.memory(), context, SIGSEGV);
  return fault && fault->address == pc;
}

// False if the call goes to a library's function that cannot be the one at `pc`.
bool Unwinder::may_have_called(Address return_address, Address pc) {
  const auto target = process_.architecture().call_target(process_.memory(), return_address);
  if (!target || !rules_.at(*target, process_.libraries())) return true;
  log::at(log_level_, "rejected the frame pointer at {}: its call goes to {}", hex(pc),
          hex(*target));
  return false;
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
  return (!rule || vdso_.contains(pc)) &&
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

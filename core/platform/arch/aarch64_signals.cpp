#include <array>
#include <climits>
#include <csignal>

#include "platform/arch/aarch64.h"

namespace pyext::aarch64 {
namespace {

// The start of what the kernel puts on the stack for a handler: a siginfo_t and a ucontext_t.
struct SignalFrame {
  std::array<std::byte, 128> info;  // left as it was unless the handler asks for it
  std::array<uint64_t, 22> flags_stack_and_mask;
  Address fault_address;
  std::array<Address, kPc + 1> registers;
  std::array<uint64_t, 2> state_and_padding;
};

// A list of these follows, each with more data after it.
struct Record {
  uint32_t kind;
  uint32_t size;
};

#if defined(__aarch64__)
static_assert(offsetof(SignalFrame, fault_address) ==
              sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.fault_address));
static_assert(sizeof(SignalFrame) ==
              sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.__reserved));
#endif

// The exception syndrome register, which describes the thread's last fault.
std::optional<uint64_t> saved_syndrome(Memory& memory, Address context) {
  constexpr uint32_t kSyndromeRecord = 0x45535201;
  constexpr uint64_t kRecordsSize = 4096;
  const Address records = context + sizeof(SignalFrame);
  for (Address at = records; at < records + kRecordsSize;) {
    const auto record = memory.try_read<Record>(at);
    if (!record || record->size < sizeof(Record)) break;
    if (record->kind == kSyndromeRecord) return memory.try_read<uint64_t>(at + sizeof(Record));
    at = at + record->size;
  }
  return std::nullopt;
}

// Whether the instruction's registers lead to `address`, if it is a load or a store.
bool may_access(Code code, const SignalFrame& saved, Address address) {
  constexpr uint64_t kLargestOffset = 64 << 10;
  constexpr uint64_t kLargestAccess = 256;
  constexpr unsigned kLargestShift = 4;
  const auto is_near = [&](Address place, uint64_t reach) {
    // The processor ignores the top byte of an address, and the kernel saves it without that.
    return ((address.value() - place.value() + reach) << CHAR_BIT >> CHAR_BIT) <= 2 * reach;
  };
  const auto value = [&](int number) { return saved.registers.at(static_cast<size_t>(number)); };
  const bool is_load_or_store = code.is(0x08000000, 0x0a000000) || code.is(0x84000000, 0x9e000000);
  // `dc zva`, and the instructions for memcpy and memset, have their address in the first field.
  if (code.is(0xd50b7420, 0xffffffe0)) return is_near(value(code.destination()), kLargestAccess);
  if (code.is(0x19000400, 0xfb200c00))
    return is_near(value(code.destination()), kLargestOffset) ||
           is_near(value(code.index()), kLargestOffset);
  if (!is_load_or_store) return false;
  if (is_near(value(code.base()), kLargestOffset)) return true;
  const uint64_t index = value(code.index()).value();
  for (const uint64_t extended :
       {index, index & UINT32_MAX, static_cast<uint64_t>(int64_t{static_cast<int32_t>(index)})}) {
    for (unsigned shift = 0; shift <= kLargestShift; ++shift) {
      if (is_near(value(code.base()) + (extended << shift), kLargestAccess)) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Registers> Aarch64::saved_registers(Memory& memory, Address context) const {
  const auto saved = memory.try_read<SignalFrame>(context);
  if (!saved) return std::nullopt;
  Registers thread(*this);
  for (size_t i = 0; i < saved->registers.size(); ++i)
    thread.set(static_cast<int>(i), saved->registers.at(i));
  return thread;
}

// The syndrome and the address are those of the thread's last fault even if a signal was merely
// sent, much later. So they count only if the interrupted instruction can have caused them.
std::optional<Fault> Aarch64::saved_fault(Memory& memory, Address context, int signal) const {
  constexpr uint64_t kFetchFailed = 0x20;
  constexpr uint64_t kMisalignedPc = 0x22;
  constexpr uint64_t kAccessFailed = 0x24;
  const auto saved = memory.try_read<SignalFrame>(context);
  if (!saved) return std::nullopt;
  const Address pc = saved->registers.back();
  const Code code(memory, pc);
  if (signal == SIGILL) {
    const bool is_undefined = code.is(0, 0xffff0000);
    const bool can_fail = is_undefined || !extension_at(memory, pc).empty() ||
                          kind_of_instruction(memory, pc) == InstructionKind::kReturnCheck;
    return can_fail ? std::optional(Fault{ILL_ILLOPC, pc}) : std::nullopt;
  }
  if (signal != SIGSEGV && signal != SIGBUS) return std::nullopt;
  const uint64_t kind = (saved_syndrome(memory, context).value_or(0) >> 26) & 0x3f;
  if (kind == kMisalignedPc && pc.value() % kInstructionSize != 0) return Fault{BUS_ADRALN, pc};
  const bool is_fresh = kind == kFetchFailed ? saved->fault_address == pc
                                             : kind == kAccessFailed &&
                                                   may_access(code, *saved, saved->fault_address);
  return is_fresh ? std::optional(Fault{0, saved->fault_address}) : std::nullopt;
}

}  // namespace pyext::aarch64

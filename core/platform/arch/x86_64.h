#pragma once

#include "platform/arch/architecture.h"
#include "platform/arch/registers.h"

// x86-64, by the System V ABI. x86_64.cpp has its registers and machine code, and
// x86_64_signals.cpp the state that Linux saves for a signal handler. x86_64_effects.cpp and
// x86_64_walker.cpp follow code that has no unwind information.
namespace pyext::x86_64 {

// The DWARF numbers.
enum Register : uint8_t {
  kRax,
  kRdx,
  kRcx,
  kRbx,
  kRsi,
  kRdi,
  kRbp,
  kRsp,
  kR8,
  kR9,
  kR10,
  kR11,
  kR12,
  kR13,
  kR14,
  kR15,
  kRip,
  kFsBase
};

// Of a general register or a part of one.
std::optional<int> number_of(std::string_view name);

class X86 final : public Architecture {
 public:
  X86();

  bool follows_call(Memory& memory, Address address) const override;
  bool is_at_system_call(Memory& memory, Address pc) const override;
  bool is_signal_trampoline(Memory& memory, Address pc) const override;
  InstructionKind kind_of_instruction(Memory& memory, Address pc) const override;
  std::string_view extension_at(Memory& memory, Address pc) const override;
  std::optional<uint64_t> divisor(Memory& memory, const Registers& thread) const override;
  std::vector<MemoryAccess> accesses(Memory& memory, const Registers& thread) const override;
  Registers registers_at_call(Memory& memory, Address return_address, Address sp) const override;
  std::optional<Address> call_target(Memory& memory, Address return_address) const override;
  Flow flow_at(Memory& memory, const Registers& thread) const override;
  std::unique_ptr<CodeWalker> code_walker(Memory& memory) const override;
  bool moves_stack_pointer(Memory& memory, AddressRange code) const override;
  std::optional<uint64_t> getter_result(Memory& memory, Address function,
                                        Address object) const override;
  std::optional<uint64_t> deleted_size(Memory& memory, Address destructor) const override;
  bool is_only_prologue(Memory& memory, Address entry, Address pc) const override;
  void for_each_address_load(Bytes code, uint64_t start,
                             const VisitAddressLoad& visit) const override;
  std::optional<Registers> saved_registers(Memory& memory, Address context) const override;
  std::optional<Fault> saved_fault(Memory& memory, Address context, int signal) const override;
};

}  // namespace pyext::x86_64

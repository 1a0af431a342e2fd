#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "platform/arch/architecture.h"

namespace pyext {

// One thread's general registers, each of which may be unknown.
class Registers {
 public:
  static constexpr int kMostRegisters = 34;  // of any architecture

  // For a thread of which no register is known.
  Registers() : Registers(host_architecture()) {}
  explicit Registers(const Architecture& architecture) : architecture_(&architecture) {}

  // From a user_regs_struct, as ptrace and core files give it.
  static Registers from_kernel(const Architecture& architecture, Bytes user_regs);
  // From a debugger, by the names in the architecture's RegisterTable.
  static Registers from_names(const Architecture& architecture,
                              const std::map<std::string, uint64_t>& values);

  const Architecture& architecture() const { return *architecture_; }

  // By DWARF number.
  std::optional<Address> get(int number) const {
    if (number < 0 || number >= kMostRegisters || !((known_ >> number) & 1)) return {};
    return values_[static_cast<size_t>(number)];
  }
  void set(int number, Address value) {
    values_.at(static_cast<size_t>(number)) = value;
    known_ |= uint64_t{1} << number;
  }

  // These two are null if they are unknown.
  Address pc() const { return get(table().program_counter).value_or(Address()); }
  Address sp() const { return get(table().stack_pointer).value_or(Address()); }
  std::optional<Address> frame_pointer() const { return get(table().frame_pointer); }
  std::optional<Address> thread_pointer() const { return get(table().thread_pointer); }

  void forget(int number) { known_ &= ~(uint64_t{1} << number); }

  void set_pc(Address pc) { set(table().program_counter, pc); }
  void set_sp(Address sp) { set(table().stack_pointer, sp); }
  void set_frame_pointer(Address pointer) { set(table().frame_pointer, pointer); }
  void set_thread_pointer(Address pointer) { set(table().thread_pointer, pointer); }

  std::optional<Address> system_call_argument(size_t position) const;
  // Only the registers that a function must preserve for its caller.
  Registers callee_saved() const;

  // The rest are for a thread that stands at a function's first instruction.

  // An integer or pointer argument; null if it is not in a register, or the register is unknown.
  Address argument(size_t position) const;
  // The same, but it may be on the stack. Throws ReadError.
  Address argument(size_t position, Memory& memory) const;
  std::optional<Address> return_address(Memory& memory) const;

 private:
  const RegisterTable& table() const { return architecture_->registers(); }

  const Architecture* architecture_;
  std::array<Address, kMostRegisters> values_{};
  uint64_t known_ = 0;
};

}  // namespace pyext

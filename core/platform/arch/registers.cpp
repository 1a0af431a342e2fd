#include "platform/arch/registers.h"

namespace pyext {

Registers Registers::from_kernel(const Architecture& architecture, Bytes user_regs) {
  Registers registers(architecture);
  const std::span<const int> slots = architecture.registers().kernel_slots;
  for (size_t number = 0; number < slots.size(); ++number) {
    if (slots[number] < 0) continue;
    Cursor cursor(user_regs, "a thread's registers");
    cursor.take(static_cast<size_t>(slots[number]) * kWord);
    registers.set(static_cast<int>(number), cursor.read<Address>());
  }
  return registers;
}

Registers Registers::from_names(const Architecture& architecture,
                                const std::map<std::string, uint64_t>& values) {
  Registers registers(architecture);
  const std::span<const std::string_view> names = architecture.registers().names;
  for (size_t number = 0; number < names.size(); ++number) {
    const auto found = values.find(std::string(names[number]));
    if (found != values.end()) registers.set(static_cast<int>(number), Address(found->second));
  }
  return registers;
}

std::optional<Address> Registers::system_call_argument(size_t position) const {
  const std::span<const int> numbers = architecture_->abi().system_call_arguments;
  return position < numbers.size() ? get(numbers[position]) : std::nullopt;
}

Registers Registers::callee_saved() const {
  Registers kept(*architecture_);
  for (const int number : architecture_->abi().callee_saved) {
    if (const auto value = get(number)) kept.set(number, *value);
  }
  return kept;
}

Address Registers::argument(size_t position) const {
  const std::span<const int> numbers = architecture_->abi().arguments;
  return position < numbers.size() ? get(numbers[position]).value_or(Address()) : Address();
}

Address Registers::argument(size_t position, Memory& memory) const {
  const size_t in_registers = architecture_->abi().arguments.size();
  if (position < in_registers) return argument(position);
  return memory.read<Address>(sp() + architecture_->pushed_by_call() +
                              ((position - in_registers) * kWord));
}

std::optional<Address> Registers::return_address(Memory& memory) const {
  const std::optional<int> link = table().link_register;
  return link ? get(*link) : memory.try_read<Address>(sp());
}

}  // namespace pyext

#include "inspect/target/registers.h"

namespace pyext {

Registers Registers::from_kernel(Bytes user_regs) {
  Registers registers;
  for (size_t number = 0; number < arch::kKernelSlots.size(); ++number) {
    const int slot = arch::kKernelSlots.at(number);
    if (slot < 0) continue;
    Cursor cursor(user_regs, "a thread's registers");
    cursor.take(static_cast<size_t>(slot) * sizeof(Address));
    registers.set(static_cast<int>(number), cursor.read<Address>());
  }
  return registers;
}

Registers Registers::from_names(const std::map<std::string, uint64_t>& values) {
  Registers registers;
  for (size_t number = 0; number < arch::kRegisterNames.size(); ++number) {
    const auto found = values.find(std::string(arch::kRegisterNames.at(number)));
    if (found != values.end()) registers.set(static_cast<int>(number), Address(found->second));
  }
  return registers;
}

}  // namespace pyext

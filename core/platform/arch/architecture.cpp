#include "platform/arch/architecture.h"

#include <array>

#include "platform/arch/code_walker.h"
#include "platform/arch/registers.h"

namespace pyext {

std::unique_ptr<CodeWalker> Architecture::code_walker(Memory& /*memory*/) const {
  return nullptr;
}

Registers Architecture::registers_at_call(Memory& /*memory*/, Address /*return_address*/,
                                          Address /*sp*/) const {
  return Registers(*this);
}

std::optional<Registers> Architecture::saved_registers(Memory& /*memory*/,
                                                       Address /*context*/) const {
  return std::nullopt;
}

std::span<const Architecture* const> all_architectures() {
  static const std::array kAll{&x86_64_architecture(), &aarch64_architecture()};
  return kAll;
}

const Architecture* find_architecture(uint16_t elf_machine) {
  for (const Architecture* each : all_architectures()) {
    if (each->elf_machine() == elf_machine) return each;
  }
  return nullptr;
}

const Architecture& host_architecture() {
#if defined(__x86_64__)
  return x86_64_architecture();
#elif defined(__aarch64__)
  return aarch64_architecture();
#else
#error "pyext supports x86-64 and aarch64"
#endif
}

}  // namespace pyext

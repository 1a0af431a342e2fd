// 64-bit Arm, by the AAPCS64.

#include <elf.h>

#include <array>

#include "platform/arch/architecture.h"

namespace pyext {
namespace aarch64 {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",   "x10", "x11",
     "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",  "x22", "x23",
     "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",  "tpidr"});
// The kernel gives the thread pointer separately, as NT_ARM_TLS.
constexpr std::array kKernelSlots{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                                  12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
                                  24, 25, 26, 27, 28, 29, 30, 31, 32, -1};
constexpr std::array kArguments{0, 1, 2, 3, 4, 5, 6, 7};
constexpr std::array kSystemCallArguments{0, 1, 2, 3, 4, 5};
constexpr std::array kCalleeSaved{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30};

constexpr uint64_t kInstructionSize = 4;

class Aarch64 final : public Architecture {
 public:
  Aarch64()
      : Architecture("aarch64", EM_AARCH64,
                     {.names = kNames,
                      .kernel_slots = kKernelSlots,
                      .program_counter = 32,
                      .stack_pointer = 31,
                      .frame_pointer = 29,
                      .thread_pointer = 33,
                      .link_register = 30},
                     {.arguments = kArguments,
                      .system_call_arguments = kSystemCallArguments,
                      .callee_saved = kCalleeSaved}) {}

  bool follows_call(Memory& memory, Address address) const override {
    const uint32_t code = memory.try_read<uint32_t>(address - kInstructionSize).value_or(0);
    const bool is_bl = (code & 0xfc000000) == 0x94000000;
    const bool is_blr = (code & 0xfeff0000) == 0xd63f0000;  // with or without authentication
    return is_bl || is_blr;
  }

  bool follows_system_call(Memory& memory, Address address) const override {
    constexpr uint32_t kSvc = 0xd4000001;
    return memory.try_read<uint32_t>(address - kInstructionSize) == kSvc;
  }
};

}  // namespace
}  // namespace aarch64

const Architecture& aarch64_architecture() {
  static const aarch64::Aarch64 kArchitecture;
  return kArchitecture;
}

}  // namespace pyext

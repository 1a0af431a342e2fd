#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "inspect/target/address.h"
#include "platform/elf/cursor.h"

namespace pyext {

// The machine that pyext was built for. Registers go by their DWARF numbers.
namespace arch {

#if defined(__x86_64__)
inline constexpr std::string_view kName = "x86-64";
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr std::array<std::string_view, 18> kRegisterNames{
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
    "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip", "fs_base"};
// For each register, its place among the words of the kernel's user_regs_struct.
inline constexpr std::array<int, 18> kKernelSlots{10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                  8,  7,  6,  3, 2,  1,  0, 16, 21};
inline constexpr std::array kArguments{5, 4, 1, 2, 8, 9};
inline constexpr std::array kSystemCallArguments{5, 4, 1, 10, 8, 9};
inline constexpr int kFramePointer = 6;
inline constexpr int kStackPointer = 7;
inline constexpr int kProgramCounter = 16;
inline constexpr int kThreadPointer = 17;
inline constexpr std::optional<int> kLinkRegister;
inline constexpr std::array kCalleeSaved{3, 6, 12, 13, 14, 15};
#elif defined(__aarch64__)
inline constexpr std::string_view kName = "aarch64";
inline constexpr uint16_t kElfMachine = EM_AARCH64;
inline constexpr std::array<std::string_view, 34> kRegisterNames{
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",   "x10", "x11",
    "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",  "x22", "x23",
    "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",  "tpidr"};
inline constexpr std::array<int, 34> kKernelSlots{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                                                  12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
                                                  24, 25, 26, 27, 28, 29, 30, 31, 32, -1};
inline constexpr std::array kArguments{0, 1, 2, 3, 4, 5, 6, 7};
inline constexpr std::array kSystemCallArguments{0, 1, 2, 3, 4, 5};
inline constexpr int kFramePointer = 29;
inline constexpr int kStackPointer = 31;
inline constexpr int kProgramCounter = 32;
inline constexpr int kThreadPointer = 33;
inline constexpr std::optional<int> kLinkRegister = 30;
inline constexpr std::array kCalleeSaved{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30};
#else
#error "pyext supports x86-64 and aarch64"
#endif

inline constexpr int kFirstArgument = kArguments[0];
// What a function may use below the stack pointer.
inline constexpr uint64_t kRedZone = 128;
inline constexpr int kRegisterCount = static_cast<int>(kRegisterNames.size());

}  // namespace arch

// One thread's general registers, each of which may be unknown.
class Registers {
 public:
  // From a user_regs_struct, as ptrace and core files give it.
  static Registers from_kernel(Bytes user_regs);
  // From a debugger, by the names in arch::kRegisterNames.
  static Registers from_names(const std::map<std::string, uint64_t>& values);

  std::optional<Address> get(int number) const {
    if (number < 0 || number >= arch::kRegisterCount || !((known_ >> number) & 1)) return {};
    return values_[static_cast<size_t>(number)];
  }
  void set(int number, Address value) {
    values_.at(static_cast<size_t>(number)) = value;
    known_ |= uint64_t{1} << number;
  }

  Address pc() const { return values_[arch::kProgramCounter]; }
  Address sp() const { return values_[arch::kStackPointer]; }

 private:
  std::array<Address, arch::kRegisterCount> values_{};
  uint64_t known_ = 0;
};

}  // namespace pyext

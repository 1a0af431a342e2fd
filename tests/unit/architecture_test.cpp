#include <elf.h>
#include <gtest/gtest.h>
#include <sys/user.h>

#include <csignal>

#include "fake_target.h"
#include "platform/arch/x86_64.h"

namespace pyext {
namespace {

using namespace std::string_view_literals;

// The machine code here is what GNU as makes of the text beside it.
class ArchitectureTest : public testing::Test {
 protected:
  static constexpr Address kCode = FakeTarget::kStart + 0x100;
  static constexpr Address kData = FakeTarget::kStart + 0x2000;

  // Returns the end of the code.
  Address load(std::string_view code) {
    target_.write_bytes(kCode, std::string(code) + std::string(16, '\x90'));
    memory_.forget();
    return kCode + code.size();
  }
  FakeTarget& target() { return target_; }
  Memory& memory() { return memory_; }
  static const Architecture& x86() { return x86_64_architecture(); }

 private:
  FakeTarget target_;
  Memory memory_{target_};
};

TEST_F(ArchitectureTest, IsFoundByItsElfMachine) {
  EXPECT_EQ(find_architecture(EM_X86_64), &x86_64_architecture());
  EXPECT_EQ(find_architecture(EM_AARCH64), &aarch64_architecture());
  EXPECT_EQ(find_architecture(EM_RISCV), nullptr);
}

TEST_F(ArchitectureTest, RegistersAreWhereTheKernelPutsThem) {
  user_regs_struct raw{};
#ifdef __x86_64__
  const std::map<std::string, decltype(raw.rax)*> named{
      {"rax", &raw.rax}, {"rdx", &raw.rdx},        {"rcx", &raw.rcx}, {"rbx", &raw.rbx},
      {"rsi", &raw.rsi}, {"rdi", &raw.rdi},        {"rbp", &raw.rbp}, {"rsp", &raw.rsp},
      {"r8", &raw.r8},   {"r9", &raw.r9},          {"r10", &raw.r10}, {"r11", &raw.r11},
      {"r12", &raw.r12}, {"r13", &raw.r13},        {"r14", &raw.r14}, {"r15", &raw.r15},
      {"rip", &raw.rip}, {"fs_base", &raw.fs_base}};
#else
  const std::map<std::string, decltype(raw.sp)*> named{
      {"x0", &raw.regs[0]}, {"x30", &raw.regs[30]}, {"sp", &raw.sp}, {"pc", &raw.pc}};
#endif
  std::map<std::string, uint64_t> values;
  for (const auto& [name, field] : named) *field = values[name] = 100 + values.size();
  const Registers by_slot =
      Registers::from_kernel(host_architecture(), std::as_bytes(std::span(&raw, 1)));
  const Registers by_name = Registers::from_names(host_architecture(), values);
  size_t compared = 0;
  for (int number = 0; number < host_architecture().registers().count(); ++number) {
    if (!by_name.get(number)) continue;
    EXPECT_EQ(by_slot.get(number), by_name.get(number)) << number;
    ++compared;
  }
  EXPECT_EQ(compared, named.size());
}

TEST_F(ArchitectureTest, ArgumentsAndTheReturnAddressFollowEachAbi) {
  target().write(kData, std::array<uint64_t, 2>{11, 12});
  const Registers intel =
      Registers::from_names(x86(), {{"rsp", kData.value()}, {"rdi", 1}, {"r9", 6}});
  EXPECT_EQ(intel.argument(0), Address(1));
  EXPECT_EQ(intel.argument(5), Address(6));
  EXPECT_EQ(intel.argument(6, memory()), Address(12));
  EXPECT_EQ(intel.return_address(memory()), Address(11));

  const Registers arm = Registers::from_names(aarch64_architecture(),
                                              {{"sp", kData.value()}, {"x7", 8}, {"x30", 30}});
  EXPECT_EQ(arm.argument(7), Address(8));
  EXPECT_EQ(arm.argument(8, memory()), Address(11));
  EXPECT_EQ(arm.return_address(memory()), Address(30));
}

TEST_F(ArchitectureTest, CallsAreToldFromWhatEndsAtAnAddress) {
  EXPECT_TRUE(x86().follows_call(memory(), load("\xe8\0\0\0\0"sv)));    // call
  EXPECT_TRUE(x86().follows_call(memory(), load("\x41\xff\x50\x08")));  // call *8(%r8)
  EXPECT_FALSE(x86().follows_call(memory(), load("\xff\xe0")));         // jmp *%rax
  EXPECT_TRUE(x86().is_at_system_call(memory(), load("\x0f\x05")));     // syscall
  const Architecture& arm = aarch64_architecture();
  EXPECT_TRUE(arm.follows_call(memory(), load("\x10\0\0\x94"sv)));       // bl
  EXPECT_TRUE(arm.follows_call(memory(), load("\x20\0\x3f\xd6"sv)));     // blr x1
  EXPECT_FALSE(arm.follows_call(memory(), load("\x10\0\0\x14"sv)));      // b
  EXPECT_TRUE(arm.is_at_system_call(memory(), load("\x01\0\0\xd4"sv)));  // svc #0
}

TEST_F(ArchitectureTest, FaultingInstructionsAreToldApart) {
  using enum InstructionKind;
  const std::vector<std::pair<std::string_view, InstructionKind>> cases{
      {"\xc3", kReturn},                        // ret
      {"\xf3\xc3", kReturn},                    // rep ret
      {"\xc2\x08\0"sv, kReturn},                // ret $8
      {"\x0f\x0b", kCompilerTrap},              // ud2
      {"\x67\x0f\xb9\x40\x16", kCompilerTrap},  // ud1 0x16(%eax), %eax
      {"\x48\xf7\xf9", kDivision},              // idiv %rcx
      {"\xf7\xd9", kOther},                     // neg %ecx
      {"\x48\x8b\x07", kOther},                 // mov (%rdi), %rax
      {"\xf4", kPrivileged},                    // hlt
      {"\xfa", kPrivileged},                    // cli
      {"\xfb", kPrivileged},                    // sti
      {"\xcd\x21", kPrivileged},                // int $0x21
      {"\xec", kPrivileged},                    // in (%dx), %al
      {"\xe6\x80", kPrivileged},                // out %al, $0x80
      {"\xf3\x6c", kPrivileged},                // rep insb
      {"\x0f\x32", kPrivileged},                // rdmsr
      {"\x0f\x30", kPrivileged},                // wrmsr
      {"\x0f\x33", kPrivileged},                // rdpmc
      {"\x0f\x31", kPrivileged},                // rdtsc
      {"\x0f\x09", kPrivileged},                // wbinvd
      {"\x0f\x06", kPrivileged},                // clts
      {"\x0f\x20\xc0", kPrivileged},            // mov %cr0, %rax
      {"\x0f\x22\xd8", kPrivileged},            // mov %rax, %cr3
      {"\x0f\x21\xf8", kPrivileged},            // mov %dr7, %rax
      {"\x0f\x01\x10", kPrivileged},            // lgdt (%rax)
      {"\x0f\x01\x18", kPrivileged},            // lidt (%rax)
      {"\x0f\x01\x38", kPrivileged},            // invlpg (%rax)
      {"\x0f\x01\xf8", kPrivileged},            // swapgs
      {"\x0f\x01\xd1", kPrivileged},            // xsetbv
      {"\x0f\x00\xd0"sv, kPrivileged}           // lldt %ax
  };
  for (const auto& [code, kind] : cases) {
    load(code);
    EXPECT_EQ(x86().kind_of_instruction(memory(), kCode), kind) << testing::PrintToString(code);
  }
  EXPECT_EQ(x86().kind_of_instruction(memory(), Address(8)), kOther);
}

TEST_F(ArchitectureTest, NewInstructionSetsAreNamed) {
  load("\x62\xf1\x7c\x48\x58\xc1");  // vaddps %zmm1, %zmm0, %zmm0
  EXPECT_EQ(x86().extension_at(memory(), kCode), "AVX-512");
  load("\xc4\xe2\x78\x49\xc0");  // tilerelease
  EXPECT_EQ(x86().extension_at(memory(), kCode), "AVX or AMX");
  load("\x0f\x58\xc1");  // addps %xmm1, %xmm0
  EXPECT_EQ(x86().extension_at(memory(), kCode), "");
}

TEST_F(ArchitectureTest, TheDivisorIsReadFromEveryKindOfOperand) {
  target().write(kData, std::array<uint32_t, 4>{7, 8, 9, 10});
  const Registers thread = Registers::from_names(x86(), {{"rip", kCode.value()},
                                                         {"rcx", 0x1100000000002233},
                                                         {"r9", 2},
                                                         {"rdi", kData.value()},
                                                         {"fs_base", kData.value() + 16}});
  const std::vector<std::pair<std::string_view, std::optional<uint64_t>>> cases{
      {"\x48\xf7\xf9", 0x1100000000002233},      // idiv %rcx
      {"\xf7\xf9", 0x2233},                      // idiv %ecx
      {"\xf6\xf1", 0x33},                        // div %cl
      {"\xf6\xf5", 0x22},                        // div %ch
      {"\x41\xf7\xf1", 2},                       // div %r9d
      {"\xf7\x7f\x04", 8},                       // idivl 4(%rdi)
      {"\x42\xf7\x3c\x8f", 9},                   // idivl (%rdi,%r9,4)
      {"\xf7\x3d\xfa\x1e\0\0"sv, 7},             // idivl 0x1efa(%rip)
      {"\x64\xf7\x3c\x25\xfc\xff\xff\xff", 10},  // idivl %fs:-4
      {"\xf7\xfb", std::nullopt},                // idiv %ebx, which is not known
      {"\xf7\xd9", std::nullopt}};               // neg %ecx
  for (const auto& [code, divisor] : cases) {
    load(code);
    EXPECT_EQ(x86().divisor(memory(), thread), divisor) << testing::PrintToString(code);
  }
}

TEST_F(ArchitectureTest, OnlyAPlainGetterIsEvaluated) {
  target().write(kData + 8, uint64_t{42});
  const auto result_of = [&](std::string_view code) {
    load(code);
    return x86().getter_result(memory(), kCode, kData);
  };
  EXPECT_EQ(result_of("\xf3\x0f\x1e\xfa\x48\x8b\x47\x08\xc3"), 42);  // endbr64; mov 8(%rdi), %rax
  EXPECT_EQ(result_of("\x48\x8d\x05\x09\0\0\0\xc3"sv), kCode.value() + 16);  // lea 9(%rip), %rax
  EXPECT_FALSE(result_of("\x48\x8b\x47\x08\x48\xff\xc0\xc3"));  // mov 8(%rdi), %rax; inc %rax
  EXPECT_FALSE(result_of("\x48\x8b\x46\x08\xc3"));              // mov 8(%rsi), %rax
}

TEST_F(ArchitectureTest, ADestructorTellsTheSizeThatItFreesLast) {
  const auto size_in = [&](std::string_view code) {
    load(code);
    return x86().deleted_size(memory(), kCode);
  };
  // push %rbx; mov $0x18, %esi; call; jmp; mov $0x280, %esi; pop %rbx; jmp
  EXPECT_EQ(size_in("\x53\xbe\x18\0\0\0\xe8\0\0\0\0\xeb\0\xbe\x80\x02\0\0\x5b\xeb\0"sv), 0x280);
  // push %rbx; mov $0x18, %esi; call; pop %rbx; ret
  EXPECT_EQ(size_in("\x53\xbe\x18\0\0\0\xe8\0\0\0\0\x5b\xc3"sv), 0x18);
  // The same with a jmp at the end, to the operator delete that takes no size.
  EXPECT_FALSE(size_in("\x53\xbe\x18\0\0\0\xe8\0\0\0\0\x5b\xeb\0"sv));
}

TEST_F(ArchitectureTest, APrologueLeavesTheArgumentsAlone) {
  // endbr64; push %rbp; mov %rsp, %rbp; push %r15; sub $0x18, %rsp
  const Address body = load("\xf3\x0f\x1e\xfa\x55\x48\x89\xe5\x41\x57\x48\x83\xec\x18");
  EXPECT_TRUE(x86().is_only_prologue(memory(), kCode, body));
  EXPECT_FALSE(x86().is_only_prologue(memory(), kCode, body - 1));
  EXPECT_FALSE(x86().is_only_prologue(memory(), kCode, load("\x48\x89\xf7")));  // mov %rsi, %rdi
}

std::string arm_code(const std::vector<uint32_t>& words) {
  return std::string(text_of(std::as_bytes(std::span(words))));
}

TEST_F(ArchitectureTest, ArmsFaultingInstructionsAreToldApart) {
  using enum InstructionKind;
  const std::vector<std::tuple<uint32_t, InstructionKind, std::string_view>> cases{
      {0xd4207d00, kCompilerTrap, ""},  // brk #1000
      {0xd4200000, kOther, ""},         // brk #0
      {0xd50323bf, kReturnCheck, ""},   // autiasp
      {0xd65f0fff, kReturnCheck, ""},   // retab
      {0xd503233f, kOther, ""},         // paciasp
      {0xd65f03c0, kReturn, ""},        // ret
      {0xa400a020, kOther, "SVE"},      // ld1b z0.b, p0/z, [x1]
      {0x80810000, kOther, "SME"}};     // fmopa za0.s, p0/m, p0/m, z0.s, z1.s
  for (const auto& [word, kind, extension] : cases) {
    load(arm_code({word}));
    EXPECT_EQ(aarch64_architecture().kind_of_instruction(memory(), kCode), kind) << word;
    EXPECT_EQ(aarch64_architecture().extension_at(memory(), kCode), extension) << word;
  }
}

TEST_F(ArchitectureTest, OnlyAPlainGetterOfArmIsEvaluated) {
  constexpr uint32_t kRet = 0xd65f03c0;
  target().write(kData + 8, uint64_t{42});
  const auto result_of = [&](const std::vector<uint32_t>& code) {
    load(arm_code(code));
    return aarch64_architecture().getter_result(memory(), kCode, kData);
  };
  EXPECT_EQ(result_of({0xd503245f, 0xf9400400, kRet}), 42);  // bti c; ldr x0, [x0, #8]
  EXPECT_FALSE(result_of({0xf9400420, kRet}));               // ldr x0, [x1, #8]
  // adrp x0, the page before; add x0, x0, #16
  EXPECT_EQ(result_of({0xf0ffffe0, 0x91004000, kRet}), FakeTarget::kStart.value() - 0x1000 + 16);
}

TEST_F(ArchitectureTest, ADestructorOfArmTellsTheSizeThatItFreesLast) {
  constexpr uint32_t kEnter = 0xa9be7bfd;  // stp x29, x30, [sp, #-32]!
  constexpr uint32_t kLeave = 0xa8c27bfd;  // ldp x29, x30, [sp], #32
  constexpr uint32_t kSmall = 0xd2800301;  // mov x1, #0x18
  constexpr uint32_t kLarge = 0xd2805001;  // mov x1, #0x280
  constexpr uint32_t kCall = 0x94000001;
  constexpr uint32_t kJump = 0x14000001;
  const auto size_in = [&](const std::vector<uint32_t>& code) {
    load(arm_code(code));
    return aarch64_architecture().deleted_size(memory(), kCode);
  };
  EXPECT_EQ(size_in({kEnter, kSmall, kCall, kJump, kLarge, kLeave, kJump}), 0x280);
  EXPECT_FALSE(size_in({kEnter, kSmall, kCall, kLeave, kJump}));
}

TEST_F(ArchitectureTest, ArmsSavedFaultCountsOnlyAtTheInstructionThatCausedIt) {
  constexpr uint64_t kFaultAddress = 304;
  const auto save = [&](int number, uint64_t value) {
    target().write(kData + kFaultAddress + 8 + (8 * static_cast<uint64_t>(number)), value);
  };
  target().write(kData + kFaultAddress, uint64_t{0x500000 + (4 * 0x100000)});
  save(3, 0x500000);
  save(4, 0x100000);
  save(32, kCode.value());
  target().write(kData + 592, std::array<uint32_t, 4>{0x45535201, 16, 0x92000006, 0});
  const auto fault_at = [&](uint32_t word, int signal) {
    load(arm_code({word}));
    return aarch64_architecture().saved_fault(memory(), kData, signal).value_or(Fault{}).address;
  };
  EXPECT_EQ(fault_at(0xb8647862, SIGSEGV), Address(0x900000));  // ldr w2, [x3, x4, lsl #2]
  EXPECT_FALSE(fault_at(0xb8647862, SIGABRT));
  EXPECT_FALSE(fault_at(0xf9400420, SIGSEGV));  // ldr x0, [x1, #8]
  EXPECT_FALSE(fault_at(0x91004000, SIGSEGV));  // add x0, x0, #16
}

}  // namespace
}  // namespace pyext

#include "inspect/unwind/unwinder.h"

#include <gtest/gtest.h>

#include "fake_program.h"

namespace pyext {
namespace {

using namespace std::string_view_literals;

// What differs between architectures in the same made-up stack.
struct Machine {
  const Architecture* architecture;
  const char* pc;
  const char* sp;
  const char* frame_pointer;
  std::string_view call;
};

class UnwinderTest : public testing::TestWithParam<Machine> {
 protected:
  static constexpr Address kTop = FakeProgram::kStack;

  FakeProgram& program() { return program_; }

  // An address that follows a call instruction. Each `index` gives another one.
  Address return_address(uint64_t index) {
    const Address address = FakeProgram::kCode + (0x100 * (index + 1));
    program_.write_bytes(address - GetParam().call.size(), GetParam().call);
    return address;
  }

  void write_frame_record(Address at, Address callers_record, Address return_address) {
    program_.write(at, std::array{callers_record, return_address});
  }

  NativeStack unwind(Address pc, Address frame_pointer, std::map<std::string, uint64_t> more = {}) {
    more.insert({{GetParam().pc, pc.value()},
                 {GetParam().sp, kTop.value()},
                 {GetParam().frame_pointer, frame_pointer.value()}});
    program_.add_thread(1, more);
    BinaryCache binaries;
    Process process(program_, binaries);
    return Unwinder(process).unwind(program_.registers(1));
  }

  static std::vector<Address> pcs_of(const NativeStack& stack) {
    std::vector<Address> pcs;
    std::ranges::transform(stack.frames, std::back_inserter(pcs), &NativeFrame::pc);
    return pcs;
  }

 private:
  FakeProgram program_{*GetParam().architecture};
};

TEST_P(UnwinderTest, FollowsFramePointersAndMarksThemAsGuesses) {
  write_frame_record(kTop + 0x20, kTop + 0x80, return_address(1));
  write_frame_record(kTop + 0x80, Address(), return_address(2));
  const NativeStack stack = unwind(FakeProgram::kCode, kTop + 0x20);
  ASSERT_EQ(pcs_of(stack), (std::vector{FakeProgram::kCode, return_address(1), return_address(2)}));
  EXPECT_FALSE(stack.frames[0].guessed);
  EXPECT_TRUE(stack.frames[1].guessed);
  EXPECT_TRUE(stack.frames[1].owns(kTop + 0x80));
  EXPECT_NE(stack.why_cut.find("is in no library"), std::string::npos) << stack.why_cut;
}

TEST_P(UnwinderTest, InventsNoFrameWhereNoCallWasMade) {
  write_frame_record(kTop + 0x20, kTop + 0x80, return_address(1) + 0x40);
  EXPECT_EQ(unwind(FakeProgram::kCode, kTop + 0x20).frames.size(), 1U);
}

TEST_P(UnwinderTest, EndsAtAFrameThatIsItsOwnCaller) {
  write_frame_record(kTop + 0x20, kTop + 0x20, return_address(1));
  const NativeStack stack = unwind(FakeProgram::kCode, kTop + 0x20);
  EXPECT_EQ(stack.frames.size(), 2U);
  EXPECT_NE(stack.why_cut, "");
}

TEST_P(UnwinderTest, IsCertainOfWhoCalledANullPointer) {
  program().write(kTop, return_address(1));
  const NativeStack stack = unwind(Address(), Address(), {{"x30", return_address(1).value()}});
  ASSERT_EQ(pcs_of(stack), (std::vector{Address(), return_address(1)}));
  EXPECT_FALSE(stack.frames[1].guessed);
}

INSTANTIATE_TEST_SUITE_P(
    EachArchitecture, UnwinderTest,
    testing::Values(Machine{&x86_64_architecture(), "rip", "rsp", "rbp", "\xe8\0\0\0\0"sv},
                    Machine{&aarch64_architecture(), "pc", "sp", "x29", "\x10\0\0\x94"sv}));

#ifdef __x86_64__
TEST(Unwinder, TrustsALibrarysCallFrameInformation) {
  FakeProgram program;
  program.load("libc");
  const Address caller = FakeProgram::kCode;  // It follows no call, so no guess would accept it.
  program.write(FakeProgram::kStack, caller);
  program.add_thread(
      1, {{"rip", FakeProgram::symbol("getpid").value()}, {"rsp", FakeProgram::kStack.value()}});
  BinaryCache binaries;
  Process process(program, binaries);
  const NativeStack stack = Unwinder(process).unwind(program.registers(1));
  ASSERT_EQ(stack.frames.size(), 2U);
  EXPECT_EQ(stack.frames[1].pc, caller);
  EXPECT_EQ(stack.frames[1].sp, FakeProgram::kStack + 8);
  EXPECT_FALSE(stack.frames[1].guessed);
}
#endif

}  // namespace
}  // namespace pyext

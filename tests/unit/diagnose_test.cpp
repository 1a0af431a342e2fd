#include "inspect/diagnose/diagnose.h"

#include <gtest/gtest.h>
#include <linux/futex.h>

#include <csignal>

#include "fake_program.h"
#include "platform/runtime/glibc.h"

namespace pyext {
namespace {

class DiagnoseTest : public testing::Test {
 protected:
  static constexpr int kMain = FakeProgram::kPid;
  static constexpr int kOther = kMain + 1;
  static constexpr Address kSp = FakeProgram::kStack + 0x800;

  FakeProgram& program() { return program_; }

  std::vector<Finding> findings() {
    BinaryCache binaries;
    return diagnose::examine(program_, binaries, Detail::kNames, std::nullopt).findings;
  }

  // The one finding for a thread that gets this signal at this instruction.
  Finding crash(int signal, int code, Address address, std::string_view instruction,
                std::map<std::string, uint64_t> registers = {}) {
    program_.write_bytes(FakeProgram::kCode, instruction);
    program_.write(kSp, Address());
    registers.insert({{"rip", FakeProgram::kCode.value()}, {"rsp", kSp.value()}});
    program_.add_thread(kMain, registers);
    program_.set_crash(crash_from_signal(kMain, signal, code, address).value_or(Crash{}));
    const std::vector<Finding> found = findings();
    return found.size() == 1 ? found[0] : Finding{fmt::format("{} findings", found.size())};
  }

  // Puts a thread to sleep in pthread_mutex_lock, on a mutex that `owner` holds.
  void wait_for_mutex(int tid, int owner, Address timeout = {}) {
    constexpr int kContended = 2;
    const Address mutex = FakeProgram::kData + (static_cast<uint64_t>(tid) * 0x40);
    const Address function = FakeProgram::symbol("pthread_mutex_lock");
    program_.load("libc");
    program_.write(mutex, glibc::Mutex{.lock = kContended, .owner = owner});
    program_.write_bytes(function, "\x0f\x05");  // syscall
    program_.add_thread(tid, {{"rip", function.value() + 2},
                              {"rsp", kSp.value()},
                              {"rdi", mutex.value()},
                              {"rsi", FUTEX_WAIT_PRIVATE},
                              {"rdx", kContended},
                              {"r10", timeout.value()}});
  }

 private:
  FakeProgram program_;
};

constexpr std::string_view kLoad = "\x48\x8b\x07";  // mov (%rdi), %rax

TEST_F(DiagnoseTest, TellsANullPointerFromAWildOne) {
  const Finding null = crash(SIGSEGV, SEGV_MAPERR, Address(8), kLoad);
  EXPECT_EQ(null.kind, "null_pointer");
  EXPECT_EQ(null.facts.at("address"), Finding::Fact(Address(8)));
  EXPECT_EQ(null.tids, std::vector{kMain});
  EXPECT_EQ(crash(SIGSEGV, SEGV_MAPERR, Address(0x900000), kLoad).kind, "wild_pointer");
}

TEST_F(DiagnoseTest, AFaultJustBelowTheStackIsAnOverflow) {
  const Address sp = FakeProgram::kStack - 8;
  const Finding overflow = crash(SIGSEGV, SEGV_MAPERR, sp, kLoad, {{"rsp", sp.value()}});
  EXPECT_EQ(overflow.kind, "stack_overflow");
  EXPECT_TRUE(overflow.remedy.starts_with("Look for endless recursion")) << overflow.remedy;
  EXPECT_EQ(overflow.message(), overflow.cause + " " + overflow.remedy);
}

TEST_F(DiagnoseTest, TheDivisorDecidesWhatADivisionTrapMeans) {
  const auto divide_by = [&](uint64_t divisor) {
    return crash(SIGFPE, FPE_INTDIV, FakeProgram::kCode, "\xf7\xf9", {{"rcx", divisor}}).kind;
  };
  EXPECT_EQ(divide_by(0), "division_by_zero");
  EXPECT_EQ(divide_by(UINT32_MAX), "division_overflow");
}

TEST_F(DiagnoseTest, ASignalThatWasSentHasNoCause) {
  EXPECT_EQ(crash(SIGSEGV, SI_USER, Address(), kLoad).kind, "0 findings");
}

#ifdef __x86_64__
TEST_F(DiagnoseTest, ACycleOfMutexesIsADeadlock) {
  wait_for_mutex(kMain, kOther);
  wait_for_mutex(kOther, kMain);
  const std::vector<Finding> found = findings();
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].kind, "deadlock");
  EXPECT_EQ(found[0].tids, (std::vector{kMain, kOther}));
  EXPECT_EQ(found[0].evidence,
            (std::vector<std::string>{
                "Thread 7 waits for the mutex at 0x2001c0, which thread 8 holds.",
                "Thread 8 waits for the mutex at 0x200200, which thread 7 holds."}));
}

TEST_F(DiagnoseTest, AWaitWithATimeLimitClosesNoCycle) {
  wait_for_mutex(kMain, kOther);
  wait_for_mutex(kOther, kMain, FakeProgram::kData);
  EXPECT_TRUE(findings().empty());
}

TEST_F(DiagnoseTest, AMutexWhoseOwnerIsGoneIsADeadlock) {
  wait_for_mutex(kMain, kOther);
  const std::vector<Finding> found = findings();
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].tids, std::vector{kMain});
}
#endif

}  // namespace
}  // namespace pyext

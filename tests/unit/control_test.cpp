#include <gtest/gtest.h>

#include <csignal>

#include "control/transaction.h"
#include "fake_target.h"

namespace pyext::control {
namespace {

constexpr Address kFirst = FakeTarget::kStart + 8;
constexpr Address kSecond = FakeTarget::kStart + 64;

// Its writer fails once, after that write has taken effect.
class TransactionTest : public testing::Test {
 protected:
  Transaction begin(int failing = 0) {
    return {memory_, [this, failing](Address address, const std::string& bytes) {
              for (size_t i = 0; i < bytes.size(); ++i) target_.write(address + i, bytes[i]);
              if (++writes_ == failing) throw Error("the debugger fails");
            }};
  }
  FakeTarget& target() { return target_; }
  Memory& memory() { return memory_; }
  std::pair<int, int> both() { return {memory_.read<int>(kFirst), memory_.read<int>(kSecond)}; }

  void write_both(int failing) {
    writes_ = 0;
    Transaction change = begin(failing);
    change.write(kFirst, bytes_of(1));
    change.write(kSecond, bytes_of(2));
    change.commit();
  }

 private:
  FakeTarget target_;
  Memory memory_{target_};
  int writes_ = 0;
};

TEST_F(TransactionTest, KeepsAllOrNothing) {
  target().write(kFirst, 7);
  EXPECT_THROW(write_both(1), Error);
  EXPECT_EQ(both(), std::pair(7, 0));
  EXPECT_THROW(write_both(2), Error);
  EXPECT_EQ(both(), std::pair(7, 0));
  write_both(0);
  EXPECT_EQ(both(), std::pair(1, 2));
}

TEST_F(TransactionTest, KeepsWhatAChangeThatCannotBeUndoneRestsOn) {
  {
    Transaction change = begin();
    change.write(kFirst, bytes_of(1));
    change.perform([] {}, [] { throw Error("the pc cannot be set back"); });
  }
  EXPECT_EQ(both(), std::pair(1, 0));
}

TEST_F(TransactionTest, SignalsWaitForItsEnd) {
  static volatile std::sig_atomic_t arrived = 0;
  const InterruptScope pressed([] { return true; });
  const auto before = std::signal(SIGTERM, [](int) { arrived = 1; });
  {
    const Transaction change = begin();
    std::raise(SIGTERM);
    EXPECT_NO_THROW(check_interrupt_now());
    EXPECT_EQ(arrived, 0);
  }
  EXPECT_EQ(arrived, 1);
  std::signal(SIGTERM, before);
}

}  // namespace
}  // namespace pyext::control

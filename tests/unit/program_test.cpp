#include "inspect/values/program.h"

#include <gtest/gtest.h>

#include "fake_program.h"

namespace pyext {
namespace {

class ProgramTest : public testing::Test {
 protected:
  struct Learned {
    int times = 0;
  };

  ProgramTest() {
    fake_.load("libc.");
    fake_.add_thread(1,
                     {{"rip", FakeProgram::kCode.value()}, {"rsp", FakeProgram::kStack.value()}});
    run_on();
  }

  FakeProgram& fake() { return fake_; }
  Stop& stop() { return program_.stop(); }
  Process& process() { return stop().process(); }
  void run_on() { program_.advance(fake_); }

 private:
  FakeProgram fake_;
  BinaryCache binaries_;
  Program program_{fake_, binaries_};
};

TEST_F(ProgramTest, ReadsMemoryAnewAtEachStop) {
  fake().write(FakeProgram::kData, 1);
  EXPECT_EQ(process().memory().read<int>(FakeProgram::kData), 1);
  fake().write(FakeProgram::kData, 2);
  run_on();
  EXPECT_EQ(process().memory().read<int>(FakeProgram::kData), 2);
}

TEST_F(ProgramTest, KeepsWhatItHasLearnedWhileLibrariesAreOnlyAdded) {
  Library* libc = process().libraries().named("libc.");
  ASSERT_NE(libc->binary(), nullptr);
  ++process().lasting<Learned>().times;
  fake().load("libstdc++");
  run_on();
  EXPECT_EQ(process().libraries().named("libc."), libc);
  EXPECT_NE(process().libraries().named("libstdc++"), nullptr);
  EXPECT_EQ(process().lasting<Learned>().times, 1);
}

TEST_F(ProgramTest, ForgetsItWhenALibraryIsReplacedAtTheSameAddress) {
  ASSERT_NE(process().libraries().named("libc.")->binary(), nullptr);
  ++process().lasting<Learned>().times;
  fake().load("libc.", 2);
  run_on();
  EXPECT_EQ(process().lasting<Learned>().times, 0);
  EXPECT_EQ(process().libraries().all().size(), 1U);
}

TEST_F(ProgramTest, AFrameOfAnEarlierStopIsStale) {
  const Frame frame = stop().read_stacks({}).threads.at(0).frames.at(0);
  EXPECT_FALSE(stop().is_stale(frame));
  run_on();
  EXPECT_TRUE(stop().is_stale(frame));
  EXPECT_THROW(stop().python_frame(frame), StaleError);
}

TEST_F(ProgramTest, AValueHasChildrenUntilItIsStale) {
  fake().write(FakeProgram::kData, std::array<int32_t, 2>{4, 5});
  const Value array(stop().values(), tensor::View{.kind = "Array",
                                                  .dtype = tensor::DType::named("int32"),
                                                  .shape = {2},
                                                  .data = FakeProgram::kData,
                                                  .strides = {4}});
  EXPECT_EQ(array.type(), "Array");
  EXPECT_EQ(array.summary(), "<Array [2] int32 cpu: 4, 5>");
  const std::vector<NamedValue> all = array.children(0, 100);
  const std::vector<NamedValue> page = array.children(1, 2);
  ASSERT_EQ(page.size(), 2U);
  EXPECT_EQ(page[0].name, all.at(1).name);
  EXPECT_EQ(all[0].value.summary(), "[2]");
  run_on();
  EXPECT_TRUE(array.is_stale());
  EXPECT_THROW(array.summary(), StaleError);
}

}  // namespace
}  // namespace pyext

#include <gtest/gtest.h>

#include "control/python_control.h"
#include "fake_debugger.h"
#include "support/text.h"

namespace pyext::control {
namespace {

TEST(BreakpointTableTest, CountsIgnoresAndDropsATemporaryOne) {
  BreakpointTable table;
  EXPECT_EQ(table.settings(), "");
  const int number = table.add({.name = "a.py", .line = 3, .temporary = true, .ignore = 1});
  const std::string settings = table.settings();
  EXPECT_FALSE(table.on_hit(number, false));
  EXPECT_EQ(table.settings(), settings);
  EXPECT_EQ(table.all().at(0).hits, 1U);
  EXPECT_TRUE(table.on_hit(number, false));
  EXPECT_TRUE(table.all().empty());
  EXPECT_FALSE(table.on_hit(number, false));
}

TEST(BreakpointTableTest, AFailedConditionStopsDespiteTheIgnoreCount) {
  BreakpointTable table;
  EXPECT_TRUE(table.on_hit(table.add({.name = "f", .ignore = 5}), true));
}

TEST(BreakpointTableTest, IsPendingAgainInTheNextRun) {
  BreakpointTable table;
  const int number = table.add({.name = "a.py", .line = 3});
  EXPECT_EQ(table.on_bound(number, "/a.py", 4),
            "Python breakpoint 1: line 3 has no code, so it is at /a.py:4.\n");
  table.program_ended(true);
  EXPECT_EQ(table.never_bound("why"), "");
  table.program_ended(false);
  EXPECT_EQ(table.never_bound("why"), "Python breakpoint 1 (a.py:3) never bound: why.\n");
}

TEST(AgentChannelTest, IsBehindFromAChangeToItsAnswer) {
  using State = AgentChannel::State;
  AgentChannel channel;
  EXPECT_FALSE(channel.publish(""));
  EXPECT_EQ(channel.state(), State::kUnused);
  EXPECT_TRUE(channel.publish("'a':1,"));
  EXPECT_TRUE(channel.publish("'a':2,"));
  EXPECT_EQ(channel.state(), State::kBehind);
  EXPECT_EQ(channel.take_answer(), "(0,2,{'a':2,})");
  EXPECT_FALSE(channel.publish("'a':2,"));
  EXPECT_EQ(channel.state(), State::kCurrent);
  channel.repeat();
  EXPECT_EQ(channel.state(), State::kBehind);
  channel.give_up();
  EXPECT_EQ(channel.state(), State::kCurrent);
}

TEST(AgentChannelTest, TextNeverBecomesSource) {
  EXPECT_EQ(python_text("')\n"), "bytes.fromhex('27290a').decode('utf-8','surrogateescape')");
}

Frame frame_at(uint64_t sp, std::string function, std::string module, std::string_view glue = {}) {
  return {std::make_shared<const Site>(
              Site{.function = std::move(function), .module = std::move(module), .glue = glue}),
          Address(sp + 0x1000), Address(sp)};
}

// `callees` are innermost first, and have stack pointers below 100.
ThreadStack called_from_python(std::vector<Frame> callees) {
  ThreadStack thread;
  thread.tid = FakeProgram::kPid;
  thread.pthread = Address(77);
  thread.frames = std::move(callees);
  thread.frames.push_back({std::make_shared<const Site>(Site{.kind = FrameKind::kPython}),
                           Address(0x2000), Address(100)});
  thread.frames.push_back(frame_at(100, "_PyEval_EvalFrameDefault", "python", kInterpreterGlue));
  thread.registers.set_sp(thread.frames[0].sp);
  return thread;
}

TEST(InjectorTest, AnExtensionReturnsToTheLoopOrToTheHandlerThatCalledIt) {
  const ThreadStack thread =
      called_from_python({frame_at(10, "work", "example.so"),
                          frame_at(20, "cfunction_call", "python", kInterpreterGlue),
                          frame_at(30, "_TAIL_CALL_CALL", "python", kInterpreterGlue)});
  EXPECT_EQ(safe_return(thread, "python", false)->sp, Address(100));
  EXPECT_EQ(safe_return(thread, "python", true)->site->function, "_TAIL_CALL_CALL");
}

TEST(InjectorTest, OnlyACallThatMayRunAnyCodeIsASafePoint) {
  const Frame lookup = frame_at(20, "dict_lookup", "python", kInterpreterGlue);
  EXPECT_FALSE(safe_return(called_from_python({lookup}), "python", false));
  EXPECT_FALSE(safe_return(called_from_python({lookup}), "python", true));

  const Frame wait = frame_at(10, "pthread_cond_timedwait", "libc.so.6", kRuntimeGlue);
  const Frame take_gil = frame_at(20, "take_gil", "python", kInterpreterGlue);
  const Frame handler = frame_at(30, "_TAIL_CALL_JUMP", "python", kInterpreterGlue);
  EXPECT_FALSE(safe_return(called_from_python({wait, take_gil}), "python", false));
  EXPECT_FALSE(safe_return(called_from_python({wait, take_gil, handler}), "python", true));

  const Frame sleep = frame_at(10, "clock_nanosleep", "libc.so.6", kRuntimeGlue);
  const Frame time_sleep = frame_at(20, "time_sleep", "python", kInterpreterGlue);
  EXPECT_TRUE(safe_return(called_from_python({sleep, time_sleep}), "python", false));
}

class StepperTest : public testing::Test {
 protected:
  StepperTest() {
    program_.add_thread(FakeProgram::kPid, {{"rip", FakeProgram::kCode.value()}, {"rsp", 10}});
  }

  Host& host() { return host_; }

 private:
  FakeProgram program_;
  FakeDebugger debugger_{program_};
  Host host_{debugger_};
};

TEST_F(StepperTest, AnInjectorStaysIdleWithoutPython) {
  Injector injector;
  injector.aim(host());
  std::vector<Address> traps;
  injector.add_traps(traps);
  EXPECT_EQ(injector.state(), Injector::State::kIdle);
  EXPECT_TRUE(traps.empty());
}

TEST_F(StepperTest, AnswersOnlyToTheStepThatIsUnderWay) {
  const ThreadStack thread = called_from_python({frame_at(10, "work", "example.so")});
  Stepper stepper;
  EXPECT_THROW(stepper.begin(StepKind::kIntoNative, thread, 1, host()), Error);
  EXPECT_FALSE(stepper.is_under_way());

  stepper.begin(StepKind::kPythonNext, thread, 1, host());
  EXPECT_TRUE(contains(stepper.settings(), "'until':'line'"));
  stepper.begin(StepKind::kPythonFinish, thread, 1, host());
  EXPECT_TRUE(stepper.is_under_way());
  EXPECT_TRUE(stepper.settings().starts_with(
      "'step':{'serial':2,'thread':77,'depth':0,'until':'instruction','into':False,"));
  EXPECT_FALSE(stepper.is_named("step1"));
  EXPECT_TRUE(stepper.is_named("step2"));

  stepper.end();
  EXPECT_FALSE(stepper.is_named("step2"));
  EXPECT_EQ(stepper.settings(), "");
}

TEST(NewLineTest, AnInlinedCallIsEnteredPassedOrLeft) {
  const Position caller{{"outer", "a.c", 5}};
  const Position inlined{{"outer", "a.c", 5}, {"inner", "a.c", 20}};
  const Position inlined_next{{"outer", "a.c", 5}, {"inner", "a.c", 21}};
  EXPECT_TRUE(is_new_line(caller, inlined, Reach::kInto));
  EXPECT_FALSE(is_new_line(caller, inlined, Reach::kOver));
  EXPECT_TRUE(is_new_line(inlined, inlined_next, Reach::kOver));
  EXPECT_FALSE(is_new_line(inlined, inlined_next, Reach::kOut));
  EXPECT_TRUE(is_new_line(inlined, caller, Reach::kOut));
  EXPECT_FALSE(is_new_line(caller, {}, Reach::kInto));
}

}  // namespace
}  // namespace pyext::control

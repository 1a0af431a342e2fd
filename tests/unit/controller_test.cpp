#include "control/controller.h"

#include <gtest/gtest.h>

#include "control/action_text.h"
#include "control/throw_watches.h"
#include "fake_debugger.h"

namespace pyext::control {
namespace {

class ControllerTest : public testing::Test {
 protected:
  ControllerTest() {
    program_.load("ld-");
    stand_with({});
  }

  FakeProgram& program() { return program_; }
  FakeDebugger::State& debugger() { return debugger_.state(); }
  Controller& controller() { return controller_; }
  Host& host() { return host_; }

  void stand_with(std::map<std::string, uint64_t> registers) {
    registers.insert({{"rip", FakeProgram::kCode.value()}, {"rsp", FakeProgram::kStack.value()}});
    program_.add_thread(FakeProgram::kPid, registers);
  }

  Action send(Event::Kind kind, Address pc = {}) {
    ++debugger().stops;
    const Host::Turn turn(host_, Style());
    return controller_.on_event({kind, pc}, host_);
  }

  Action load(std::string_view library) {
    program_.load(library);
    return send(Event::Kind::kLoader);
  }

  // Stops at the first instruction of __cxa_throw.
  template <class Thrown>
  Action throw_exception(const Thrown& exception) {
    stand_with(
        {{"rdi", address_of(&exception).value()}, {"rsi", address_of(&typeid(Thrown)).value()}});
    return send(Event::Kind::kTrap, FakeProgram::symbol("__cxa_throw"));
  }

 private:
  FakeProgram program_;
  FakeDebugger debugger_{program_};
  Host host_{debugger_};
  Controller controller_;
};

TEST_F(ControllerTest, WatchesNothingUntilItIsAsked) {
  EXPECT_FALSE(send(Event::Kind::kStopped).stops());
  EXPECT_FALSE(debugger().watches_loads);
  EXPECT_TRUE(debugger().traps.empty());
}

TEST_F(ControllerTest, StopsAtEachLoadOfTheAwaitedLibraryAlone) {
  controller().watch_load({.pattern = "libstdc++"}, host());
  EXPECT_TRUE(debugger().watches_loads);
  EXPECT_FALSE(load("libc.").stops());

  const Action action = load("libstdc++");
  ASSERT_EQ(action.reasons.size(), 1U);
  const auto& loaded = std::get<LibraryLoaded>(action.reasons[0]);
  EXPECT_EQ(loaded.watch, 1);
  EXPECT_EQ(action_as_text(action, Style()),
            "break-on-load 1: loaded " + loaded.paths.at(0) +
                ", not yet initialised.\nThe thread runs no Python code.\n");

  EXPECT_FALSE(send(Event::Kind::kLoader).stops());
  program().unload("libstdc++");
  EXPECT_FALSE(send(Event::Kind::kLoader).stops());
  EXPECT_TRUE(load("libstdc++").stops());
}

TEST_F(ControllerTest, ALibraryArrivesOnceTheListIsSettledAndTheDebuggerHasReadIt) {
  const auto set_state = [&](int state) {
    program().write(FakeProgram::symbol("_r_debug") + offsetof(r_debug, r_state), state);
  };
  controller().watch_load({.pattern = "libstdc++"}, host());
  // The order of RHEL 9.
  program().load("libstdc++");
  EXPECT_FALSE(send(Event::Kind::kLoaderAhead).stops());
  EXPECT_TRUE(send(Event::Kind::kLoader).stops());

  program().unload("libstdc++");
  send(Event::Kind::kLoader);
  // The order of RHEL 10.
  set_state(r_debug::RT_ADD);
  EXPECT_FALSE(load("libstdc++").stops());
  set_state(r_debug::RT_CONSISTENT);
  EXPECT_TRUE(send(Event::Kind::kLoaderAhead).stops());
  EXPECT_FALSE(send(Event::Kind::kLoader).stops());
}

TEST_F(ControllerTest, SetsALibrarysBreakpointsOnceAndRunsOn) {
  controller().watch_load({.pattern = "libstdc++", .locations = {"ops.cpp:12 if n > 3"}}, host());
  EXPECT_TRUE(debugger().added.empty());
  EXPECT_FALSE(load("libstdc++").stops());
  program().unload("libstdc++");
  send(Event::Kind::kLoader);
  load("libstdc++");
  ASSERT_EQ(debugger().added.size(), 1U);
  EXPECT_EQ(debugger().added[0].line, 12);
  EXPECT_EQ(debugger().added[0].condition, "n > 3");
}

TEST_F(ControllerTest, SaysAtTheExitWhatNeverLoaded) {
  controller().watch_load({.pattern = "libstdc+"}, host());
  load("libstdc++");
  debugger().has_process = false;
  EXPECT_EQ(send(Event::Kind::kExited).notices,
            "break-on-load 1: no library matched libstdc+. Did you mean libstdc++?\n");
}

TEST_F(ControllerTest, FollowsDebuggerBreakpointsInPythonFiles) {
  debugger().has_process = false;
  debugger().breakpoints = {
      {.number = 1, .location = "-source /my work/train.py -line 30", .condition = "step == 2"},
      {.number = 2, .location = "ops.cpp:12"}};
  EXPECT_EQ(send(Event::Kind::kBreakpoints).notices,
            "Python breakpoint 1 at /my work/train.py:30.\n");
  ASSERT_EQ(controller().python().breakpoints().all().size(), 1U);
  EXPECT_EQ(controller().python().breakpoints().all()[0].condition, "step == 2");
  debugger().breakpoints.clear();
  send(Event::Kind::kBreakpoints);
  EXPECT_TRUE(controller().python().breakpoints().all().empty());
}

#ifdef __x86_64__
TEST_F(ControllerTest, TrapsThrowsOnlyWhileTheRuntimeIsLoadedAndAPatternWaits) {
  Patterns& patterns = controller().watches<ThrowWatches>().patterns();
  patterns.add("row");
  controller().arm(host());
  EXPECT_TRUE(debugger().traps.empty());
  load("libstdc++");
  EXPECT_EQ(debugger().traps, std::vector{FakeProgram::symbol("__cxa_throw")});

  EXPECT_FALSE(throw_exception(std::out_of_range("no such column")).stops());
  const Action action = throw_exception(std::out_of_range("no such row"));
  ASSERT_EQ(action.reasons.size(), 1U);
  EXPECT_EQ(std::get<ExceptionThrown>(action.reasons[0]).exception.text(),
            "std::out_of_range: no such row");

  patterns.remove({});
  controller().arm(host());
  EXPECT_TRUE(debugger().traps.empty());
  EXPECT_FALSE(debugger().watches_loads);
}
#endif

TEST_F(ControllerTest, ACallbackWithinATurnGetsTheTurnsStop) {
  const Host::Turn turn(host(), Style());
  const Frame frame = host().stop().read_stacks({}).threads.at(0).frames.at(0);
  ++debugger().stops;
  EXPECT_FALSE(host().stop().is_stale(frame));
}

}  // namespace
}  // namespace pyext::control

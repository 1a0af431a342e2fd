#include "inspect/diagnose/hangs/wait_graph.h"

#include <gtest/gtest.h>

namespace pyext::diagnose {
namespace {

using Knots = std::vector<std::vector<int>>;

TEST(WaitGraph, LeavesOutThreadsThatOnlyWaitForACycle) {
  WaitGraph graph;
  graph.add_wait(1, {2});
  graph.add_wait(2, {3});
  graph.add_wait(3, {2});
  EXPECT_EQ(graph.knots(), (Knots{{2, 3}}));
}

TEST(WaitGraph, HasNoKnotIfOneReleaserCanRun) {
  WaitGraph graph;
  graph.add_wait(1, {2});
  graph.add_wait(2, {1, 3});
  EXPECT_EQ(graph.knots(), Knots{});
}

TEST(WaitGraph, FindsAWaitForItselfAndAWaitForNobody) {
  WaitGraph graph;
  graph.add_wait(1, {1});
  graph.add_wait(2, {});
  graph.add_wait(3, {2});
  EXPECT_EQ(graph.knots(), (Knots{{1}, {2}}));
}

TEST(WaitGraph, JoinsProcessesOnlyIfAllTheirThreadsWait) {
  WaitGraph graph;
  graph.add_process(10, {10, 11});
  graph.add_process(20, {20});
  graph.add_wait_for_processes(10, {20});
  graph.add_wait_for_processes(20, {10});
  EXPECT_EQ(graph.knots(), Knots{});
  graph.add_wait_for_processes(11, {10});
  EXPECT_EQ(graph.knots(), (Knots{{10, 11, 20}}));
}

TEST(WaitGraph, FollowsALongChainWithoutRecursion) {
  constexpr int kThreads = 30'000;
  WaitGraph graph;
  for (int tid = 1; tid < kThreads; ++tid) graph.add_wait(tid, {tid + 1});
  graph.add_wait(kThreads, {kThreads - 1});
  EXPECT_EQ(graph.knots(), (Knots{{kThreads - 1, kThreads}}));
}

}  // namespace
}  // namespace pyext::diagnose

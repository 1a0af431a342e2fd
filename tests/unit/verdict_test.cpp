// What real jobs on one machine cannot show: devices, clocks that differ, and reads far apart.

#include "inspect/diagnose/ranks/verdict.h"

#include <gtest/gtest.h>

#include <csignal>
#include <numeric>
#include <random>

#include "inspect/stack/collectives.h"
#include "support/error.h"

namespace pyext::diagnose {
namespace {

using Ranks = std::vector<int>;
constexpr double kNow = 1000;

Operation finished_at(uint64_t sequence, std::string name = "all_reduce", int line = 1) {
  return {.name = std::move(name),
          .sequence = sequence,
          .state = Operation::State::kFinished,
          .issued = 0,
          .place = {"main", "/job/train.py", line}};
}

Operation awaited_for(double seconds, uint64_t sequence, std::string name = "all_reduce") {
  Operation operation = finished_at(sequence, std::move(name), 2);
  operation.state = Operation::State::kPending;
  operation.is_awaited = true;
  operation.issued = kNow - seconds;
  return operation;
}

Operation receive_for(double seconds, std::optional<int> peer, int64_t size = 4) {
  return {.kind = Operation::Kind::kReceive,
          .name = "recv",
          .is_awaited = true,
          .peer = peer,
          .outputs = {{{size}, "float32"}},
          .issued = kNow - seconds};
}

class FakeJob {
 public:
  explicit FakeJob(int size) : processes(static_cast<size_t>(size)), states_(processes.size()) {
    for (int rank = 0; rank < size; ++rank) {
      at(rank) = {.pid = 100 + rank, .host = "a", .role = {rank, size}, .parent = 1, .time = kNow};
    }
    Ranks all(processes.size());
    std::iota(all.begin(), all.end(), 0);
    add_group("0", all);
  }

  void add_group(const std::string& name, const Ranks& members, bool on_device = false) {
    const ProcessGroup group{name, "", "any", RankList::of(members), name == "0", on_device, 0};
    for (const int rank : members) states_.at(static_cast<size_t>(rank)).groups.push_back(group);
  }

  void issue(const Ranks& ranks, const Operation& operation, const std::string& group = "0") {
    for (const int rank : ranks) {
      std::ranges::find(states_.at(static_cast<size_t>(rank)).groups, group, &ProcessGroup::name)
          ->operations.push_back(operation);
    }
  }

  ProcessStacks& at(int rank) { return processes.at(static_cast<size_t>(rank)); }

  void add_to(JobVerdict& verdict) const {
    for (ProcessStacks process : processes) {
      process.role.state = std::make_shared<RankState>(
          states_.at(static_cast<size_t>(process.role.rank.value_or(0))));
      verdict.add(process);
    }
  }

  std::vector<RankFinding> findings() const {
    JobVerdict verdict;
    add_to(verdict);
    return verdict.findings();
  }

  RankFinding only_finding() const {
    const std::vector<RankFinding> all = findings();
    EXPECT_EQ(all.size(), 1);
    return all.at(0);
  }

  std::vector<ProcessStacks> processes;

 private:
  std::vector<RankState> states_;
};

TEST(RankList, KeepsEvenStepsShort) {
  EXPECT_EQ(RankList::of({3, 0, 1, 1}).text(), "0-1,3");
  EXPECT_EQ(RankList::of({0, 2, 3, 4}).text(), "0,2-4");
  const RankList stepped = RankList::of({0, 8, 16, 24, 32});
  EXPECT_EQ(stepped.text(), "0,8,...,32");
  EXPECT_TRUE(stepped.contains(24));
  EXPECT_FALSE(stepped.contains(25));
  EXPECT_THROW(RankList::of({-1}), Error);
  EXPECT_THROW(RankList::of_runs({{0, 4, 1}, {3, 5, 1}}), Error);
}

TEST(Verdict, LateRankIsAHangOnlyPastTheLimit) {
  for (const double seconds : {299, 300}) {
    FakeJob job(4);
    job.issue({0, 1, 3}, awaited_for(seconds, 1));
    const RankFinding found = job.only_finding();
    EXPECT_EQ(found.ranks, Ranks{2});
    EXPECT_EQ(found.is_hang, seconds == 300);
  }
}

TEST(Verdict, AllArrivedBlamesNobody) {
  FakeJob job(3);
  job.issue({0, 1, 2}, awaited_for(900, 1));
  const RankFinding found = job.only_finding();
  EXPECT_EQ(found.finding.kind, "all_arrived");
  EXPECT_TRUE(found.ranks.empty());
  EXPECT_TRUE(found.is_hang);
}

TEST(Verdict, RankThatWasStoppedAfterItArrivedIsTheCause) {
  FakeJob job(3);
  job.issue({0, 1, 2}, awaited_for(9, 1));
  job.at(1).suspension = Suspension::kSignal;
  EXPECT_EQ(job.only_finding().ranks, Ranks{1});
  for (ProcessStacks& each : job.processes) each.suspension = Suspension::kSignal;
  EXPECT_EQ(job.only_finding().finding.kind, "all_arrived");
}

TEST(Verdict, RankThatWasReadBeforeTheWaitIsNotCalledHung) {
  FakeJob job(2);
  job.issue({0}, awaited_for(400, 1));
  job.at(1).time = kNow - 500;
  EXPECT_TRUE(job.findings().empty());
  job.at(1).host = "b";
  const RankFinding found = job.only_finding();
  EXPECT_TRUE(found.finding.is_guess);
  EXPECT_FALSE(found.is_hang);
}

TEST(Verdict, AsynchronousWorkDoesNotExcuseALateRank) {
  FakeJob job(3);
  job.add_group("1", {0, 2});
  Operation in_background = awaited_for(9, 1);
  in_background.is_awaited = false;
  job.issue({2}, in_background, "1");
  job.issue({0, 1}, awaited_for(9, 1));
  const RankFinding found = job.only_finding();
  EXPECT_EQ(found.finding.kind, "rank_late");
  EXPECT_EQ(found.ranks, Ranks{2});
}

TEST(Verdict, WatchdogsVictimIsNotBlamed) {
  FakeJob job(3);
  job.add_group("1", {0, 1, 2}, true);
  job.issue({0, 1}, awaited_for(600, 1), "1");
  job.at(0).crash = Crash{100, SIGABRT};
  EXPECT_EQ(job.only_finding().ranks, Ranks{2});
  job.at(0).crash = Crash{100, SIGSEGV};
  EXPECT_EQ(job.findings().at(0).ranks, Ranks{0});
}

TEST(Verdict, WatchdogsVictimIsNotBlamedWhenNoReportedRankIsMissing) {
  FakeJob job(3);
  job.add_group("1", {0, 1, 2}, true);
  Operation without_age = awaited_for(0, 1);
  without_age.issued.reset();
  job.issue({0, 1, 2}, without_age, "1");
  job.at(0).crash = Crash{100, SIGABRT};
  EXPECT_EQ(job.only_finding().finding.kind, "all_arrived");
  job.processes.pop_back();
  EXPECT_EQ(job.only_finding().finding.kind, "rank_unreported");
}

TEST(Verdict, RankThatHasRunAheadAndFailedIsBlamed) {
  FakeJob job(2);
  job.add_group("1", {0, 1}, true);
  job.issue({1}, awaited_for(2, 1), "1");
  job.at(1).crash = Crash{101, SIGABRT};
  EXPECT_EQ(job.only_finding().ranks, Ranks{1});
}

TEST(Verdict, FirstDeathIsBlamedAndNotTheLaterKill) {
  FakeJob job(3);
  job.at(2).death = Death{.status = 1};
  job.at(2).time = kNow - 20;
  job.issue({0, 1}, awaited_for(20, 1));
  job.at(0).death = Death{.signal = SIGKILL};
  EXPECT_EQ(job.only_finding().ranks, Ranks{2});
}

TEST(Verdict, OperationInTheBackgroundIsNeverAHang) {
  FakeJob job(2);
  Operation in_background = awaited_for(900, 1);
  in_background.is_awaited = false;
  job.issue({0}, in_background);
  EXPECT_FALSE(job.only_finding().is_hang);
}

TEST(Verdict, LateRankIsNamedAndNotTheCycleThatItsBatchSuggests) {
  FakeJob job(3);
  job.add_group("1", {0, 1, 2}, true);
  Operation send = receive_for(400, 2);
  send.kind = Operation::Kind::kSend;
  job.issue({1}, send, "1");
  job.issue({1}, receive_for(400, 0), "1");
  job.issue({2}, awaited_for(400, 1), "1");
  EXPECT_EQ(job.only_finding().ranks, Ranks{0});
}

TEST(Verdict, GroupsQueuedOnADeviceInOppositeOrdersAreAGuess) {
  for (const double seconds : {0.5, 20.0, 400.0}) {
    FakeJob job(3);
    job.add_group("1", {0, 1, 2}, true);
    job.add_group("2", {0, 1, 2}, true);
    job.issue({0, 1}, awaited_for(seconds + 0.1, 1), "1");
    job.issue({0, 1}, awaited_for(seconds, 1, "all_gather"), "2");
    job.issue({2}, awaited_for(seconds + 0.1, 1, "all_gather"), "2");
    job.issue({2}, awaited_for(seconds, 1), "1");
    const std::vector<RankFinding> found = job.findings();
    ASSERT_EQ(found.size(), seconds < 1 ? 0 : 1);
    if (found.empty()) continue;
    EXPECT_TRUE(found[0].finding.is_guess);
    EXPECT_EQ(found[0].ranks, Ranks{2});
    EXPECT_EQ(found[0].is_hang, seconds > 300);
  }
}

TEST(Verdict, ReceivesAreACycleOnlyIfTheyLastTogether) {
  const auto ring = [](double seconds, double earlier, int64_t size) {
    FakeJob job(2);
    job.issue({0}, receive_for(seconds + earlier, 1, size));
    job.at(0).time = kNow - earlier;
    job.issue({1}, receive_for(seconds, 0, size));
    return job.findings();
  };
  EXPECT_TRUE(ring(3, 0, 4).at(0).is_hang);
  EXPECT_TRUE(ring(3, 5, 4).empty());
  EXPECT_FALSE(ring(3, 0, 1'000'000'000).at(0).is_hang);  // The data may be on its way.
}

TEST(Verdict, ReceiveFromAnyRankMakesTheBlameAGuess) {
  FakeJob job(2);
  job.issue({0}, receive_for(9, std::nullopt));
  job.issue({1}, awaited_for(9, 1));
  EXPECT_TRUE(job.only_finding().finding.is_guess);
}

TEST(Verdict, MismatchWithoutAMajorityNamesBothSides) {
  FakeJob job(2);
  job.issue({0}, awaited_for(1, 1));
  job.issue({1}, awaited_for(1, 1, "barrier"));
  EXPECT_EQ(job.only_finding().ranks, (Ranks{0, 1}));
}

TEST(Verdict, ShapesMayDifferWhereTheBackendAllowsIt) {
  for (const char* name : {"all_reduce", "all_to_all", "scatter"}) {
    FakeJob job(2);
    Operation operation = finished_at(1, name);
    operation.inputs = operation.outputs = {{{2, 3}, "float32"}};
    job.issue({0}, operation);
    operation.inputs =
        operation.outputs = {{{name == std::string("all_reduce") ? 6 : 7}, "float32"}};
    job.issue({1}, operation);
    EXPECT_TRUE(job.findings().empty()) << name;
  }
}

TEST(Verdict, TwoStartsOfOneJobGetNoVerdict) {
  FakeJob job(2);
  job.issue({0}, awaited_for(9, 1));
  JobVerdict verdict;
  job.add_to(verdict);
  job.add_to(verdict);
  EXPECT_EQ(verdict.findings().at(0).finding.kind, "rank_late");
  job.at(1).pid = 200;
  job.add_to(verdict);
  EXPECT_EQ(verdict.findings().at(0).finding.kind, "ranks_ambiguous");
}

// Each rank of a healthy mesh is read at a moment of its own, within the same program.
TEST(Verdict, HealthyJobIsNeverCalledHungHoweverItIsRead) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int trial = 0; trial < 500; ++trial) {
    FakeJob job(4);
    job.add_group("tp", {0, 1});
    job.add_group("tp", {2, 3});
    job.add_group("dp", {0, 2});
    job.add_group("dp", {1, 3});
    for (int rank = 0; rank < 4; ++rank) {
      const uint64_t steps = random() % 9;
      job.at(rank).time = kNow + static_cast<double>(steps);
      for (uint64_t step = 0; step < steps; ++step) {
        const bool waits = step + 1 == steps && random() % 2 == 0;
        const uint64_t sequence = (step / 3) + 1;
        Operation operation = waits ? awaited_for(0, sequence) : finished_at(sequence);
        operation.issued = kNow + static_cast<double>(step);
        job.issue({rank}, operation, std::array{"tp", "dp", "0"}.at(step % 3));
      }
    }
    for (const RankFinding& each : job.findings()) {
      EXPECT_FALSE(each.is_hang) << each.finding.message();
      EXPECT_NE(each.finding.kind, "rank_cycle") << each.finding.message();
    }
  }
}

}  // namespace
}  // namespace pyext::diagnose

#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

#include "inspect/stack/capture.h"
#include "inspect/target/target_files.h"

namespace pyext {
namespace {

constexpr int kThreads = kMaxThreads + 50;
constexpr int kMain = kThreads - 2;  // as after the ids have wrapped around
constexpr int kCrashed = kThreads - 1;
constexpr int kSelected = kThreads;

class CrowdedTarget final : public Target {
 public:
  ProcessInfo info() override { return {kMain}; }
  size_t read(Address /*address*/, std::span<std::byte> /*out*/) override { return 0; }
  std::vector<Module> modules() override { return {}; }
  TargetFiles& files() override { return *files_; }
  std::optional<Crash> crash() override { return Crash{kCrashed, SIGSEGV, Address(), true}; }
  Registers registers(int /*tid*/) override { throw Error("it has none"); }
  std::vector<Thread> threads() override {
    std::vector<Thread> all;
    for (int tid = 1; tid <= kThreads; ++tid) all.push_back({tid});
    return all;
  }

 private:
  std::unique_ptr<TargetFiles> files_ = files_by_search();
};

TEST(ThreadLimit, KeepsTheMainCrashedAndSelectedThreads) {
  CrowdedTarget target;
  BinaryCache cache;
  Process process(target, cache);
  const Capture captured = capture(process, {}, {}, std::nullopt, kSelected);
  EXPECT_EQ(captured.threads.size(), kMaxThreads);
  EXPECT_EQ(captured.notes.size(), 1U);
  for (const int tid : {1, kMain, kCrashed, kSelected}) {
    EXPECT_TRUE(std::ranges::any_of(captured.threads, [&](const CapturedThread& each) {
      return each.thread.tid == tid;
    })) << tid;
  }
}

}  // namespace
}  // namespace pyext

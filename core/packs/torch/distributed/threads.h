#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "inspect/stack/capture.h"
#include "inspect/stack/collectives.h"
#include "platform/runtime/rtti.h"

// A rank's threads, as far as they are known while the process is paused: their native frames have
// no names yet. So a wait is recognised by the object in which the thread's futex lies.
namespace pyext::torch::distributed {

struct RankThread {
  bool is_main = false;
  Registers registers;
  Address pthread;
  // Innermost first, and without those that a forked process has inherited.
  std::vector<cpython::Frame> frames;
  // Of the thread that this one works for, as in backward().
  std::vector<cpython::Frame> caller_frames;
  int tid = 0;
};

// In both, the main thread comes first.
std::vector<RankThread> rank_threads(const Capture& capture, int pid);
std::vector<RankThread> rank_threads(const ProcessStacks& stacks);

// The innermost frame of a function whose name and file end so; null if there is none.
const cpython::Frame* find_frame(const RankThread& thread, std::string_view function,
                                 std::string_view file);
// The user's own line at which the thread stands.
SourcePlace place_of(const RankThread& thread);
bool is_in_system_call(Process& process, const RankThread& thread);
// As it does while it joins a thread, or waits for a lock, a queue or a future.
bool sleeps_on_futex(Process& process, const RankThread& thread);
// Whether a thread of a process that runs on is still in the system call of its stack.
bool is_in_same_call(Target& target, const RankThread& thread);

// The object on whose condition variable a thread sleeps.
struct Condition {
  enum class Owner : uint8_t { kWork, kFuture, kBuffer };

  Owner owner = Owner::kWork;
  Address object;
};
std::optional<Condition> awaited_condition(Process& process, Rtti& rtti, const RankThread& thread);

// The innermost words of the thread's stack.
std::vector<Address> innermost_words(Memory& memory, const RankThread& thread, size_t count);

// When a thread that sleeps until a deadline began to, in seconds since 1970. Nothing unless its
// stack shows that the wait has this timeout.
std::optional<double> start_of_wait(Process& process, const RankThread& thread, int64_t timeout_ms);

// Whether the frame stands in a call such as `work.wait()`.
bool calls_without_arguments(const cpython::Python& python, const cpython::Frame& frame);

}  // namespace pyext::torch::distributed

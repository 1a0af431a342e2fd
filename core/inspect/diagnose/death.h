#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "inspect/values/stop.h"

// Explains an end that is no crash: ProcessStacks::death. The process stands at its exit.
namespace pyext::diagnose {

// Sizes are in bytes, and 0 if they are not known.
struct MemoryShortage {
  std::string cgroup;  // whose limit was reached; empty if it was the machine's memory
  uint64_t limit = 0;
  uint64_t size = 0;  // of the process
  bool is_guess = false;
};

// "512 MiB", in the units in which limits are set.
std::string memory_text(uint64_t bytes);

// What a tracer knows of a fatal signal beyond the Death.
struct SignalOrigin {
  bool from_kernel = false;
  std::optional<MemoryShortage> shortage;
  uint64_t cpu_limit = 0;  // in seconds, if the process has used that up
  // For SIGKILL: a SIGTERM that came before, and how many seconds before.
  std::optional<Death> warning;
  double seconds_since_warning = 0;
};

// Like python_frame(), without the frames that a worker has inherited at its fork.
const Frame* own_python_frame(const ThreadStack& thread, std::string_view function,
                              std::string_view file);

enum class Worker : uint8_t { kNone, kPlain, kInPoolTask };
// Whether multiprocessing has started this very process.
Worker worker_kind(Stop& stop, const ProcessStacks& stacks);

// A call that ends the process while Python code is still running.
struct ExitCall {
  std::string function;  // "exit", "_exit", "os._exit"
  const Frame* caller = nullptr;
};
// Nothing for an ordinary end, such as after sys.exit(), or at the end of a forked child.
std::optional<ExitCall> abrupt_exit(Stop& stop, const ProcessStacks& stacks);

// `stop` is null if the process's memory was gone.
Finding explain_signal(Stop* stop, const ProcessStacks& stacks, const SignalOrigin& origin);
Finding explain_exit(Stop& stop, const ProcessStacks& stacks, const ExitCall& call);

}  // namespace pyext::diagnose

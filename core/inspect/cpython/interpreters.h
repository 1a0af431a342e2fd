#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/cpython/python.h"

namespace pyext::cpython {

// A thread has one of these for each interpreter that it has run in.
struct ThreadInfo {
  Remote<ThreadState> address;
  Address pthread;
  int tid = 0;  // in the target's own pid namespace; 0 before 3.11
};

struct Gil {
  AddressRange range;          // a thread that waits for the GIL waits on a futex in here
  Remote<ThreadState> holder;  // null if it is free, or the build runs without it
};

struct Interpreter {
  Remote<InterpreterState> address;
  int64_t id = 0;
  std::vector<ThreadInfo> threads;
  std::optional<Gil> gil;  // nothing if what is there makes no sense
  bool collecting = false;
  Remote<FrameData> collecting_frame;  // from 3.15: the frame that began the collection
};

enum class Phase : uint8_t { kStarting, kRunning, kShuttingDown };

struct Runtime {
  Phase phase = Phase::kRunning;
  std::vector<Interpreter> interpreters;  // newest first
  std::string why_cut;                    // empty if all lists were read to their ends
};

Runtime read_runtime(const Python& python);

// The names that the threading module has for threads, by ThreadInfo::pthread, as far as they can
// be read.
std::unordered_map<Address, std::string> read_thread_names(const Python& python,
                                                           const Interpreter& interpreter);

}  // namespace pyext::cpython

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/stack/array_handle.h"
#include "inspect/stack/death.h"
#include "inspect/stack/finding.h"
#include "inspect/unwind/recovery.h"
#include "platform/arch/registers.h"
#include "platform/linux/crash.h"
#include "platform/memory/address.h"

// A process's merged stacks, as plain data. inspect/report renders them, and reads them back.
//
// This folder makes them in four steps. capture.h copies the raw frames while the target stands
// still. sites.h names them, pairing.h places the Python frames among the native ones, and fold.h
// marks the glue. merge.h runs all four.
namespace pyext {

enum class FrameKind : uint8_t { kPython, kNative, kDevice };

// What a pack says about a frame, such as the part of a model that it runs.
struct Annotation {
  std::string name;  // that the pack has given to all such annotations
  std::string text;

  bool operator==(const Annotation&) const = default;
  std::strong_ordering operator<=>(const Annotation&) const = default;
};
using Annotations = std::vector<Annotation>;

// A place in the code. All frames that stand at one place share one Site, so that two frames are
// alike if their pointers are equal. An empty string or a 0 is an unknown value.
struct Site {
  FrameKind kind = FrameKind::kNative;
  std::string function;  // qualified, and short
  std::string file;
  int line = 0;
  Annotations annotations;

  std::string source;  // the text of the line; for a native site only if a pack has found it
  std::string
      generated_file;       // native: the C or C++ file, if a pack has led back from it to `file`
  int64_t interpreter = 0;  // Python: 0 for the main interpreter

  std::string symbol;   // native: the whole demangled name
  std::string module;   // native: the path of the program or library
  uint64_t offset = 0;  // native, with no function: the pc as an address in that file
  bool null_call = false;
  bool inlined = false;
  bool signal_trampoline = false;
  // native: generated code around the function of the same name, and folded if that is shown
  bool wraps_namesake = false;
  bool keeps_number = false;  // native: although it is glue
  // The kind of glue, from a GlueRule or a WrapperRule. Empty for a frame that says something.
  std::string_view glue;

  // The text of the annotation of that name; empty if there is none.
  std::string_view annotation(std::string_view name) const {
    const auto found = std::ranges::find(annotations, name, &Annotation::name);
    return found == annotations.end() ? std::string_view() : found->text;
  }
  // All annotations, for comparing sites of different processes.
  std::string annotations_key() const {
    std::string key;
    for (const Annotation& each : annotations) key += each.name + '=' + each.text + ';';
    return key;
  }
};

// Glue that is everywhere, and so is folded without a word.
inline constexpr std::string_view kInterpreterGlue = "the interpreter";
inline constexpr std::string_view kRuntimeGlue = "the C library";

// The file name of the code that pyext runs in the target for py-break.
inline constexpr std::string_view kAgentFile = "<pyext>";

struct ShownVariable {
  std::string name;
  std::string value;
  ArrayHandle array;  // of a native frame's argument
};
using Locals = std::shared_ptr<const std::vector<ShownVariable>>;

struct Frame {
  std::shared_ptr<const Site> site;
  // For a Python frame, those of the native frame that runs it, if that is known.
  Address pc;
  Address sp;
  // Glue that the short form leaves out, and that has no number.
  bool folded = false;
  bool guessed = false;  // found without unwind information, and not proved
  Locals locals;  // null unless they were asked for, or are a native frame's tensor arguments
  std::shared_ptr<const cpython::Frame> python;  // see Stop::python_frame
  size_t number = 0;        // as the short form shows it: how many frames before it are not folded
  uint64_t stop = 0;        // the number of the Stop that read it; 0 in a saved report
  bool is_wrapper = false;  // the short form folds it too, but it has a number
  Recovery recovery = Recovery::kNone;
};

inline bool is_python(const Frame& frame) {
  return frame.site->kind == FrameKind::kPython;
}

enum class GilUse : uint8_t { kNone, kHolds, kWaits };

// The thread that another one works for, and its Python frames at the call.
struct Caller {
  int tid = 0;
  std::string name;
  std::string_view call;  // "backward()"
  std::vector<Frame> frames;
  bool is_guess = false;
};

// The frames of anything that runs code: a thread, a GPU's thread, or a suspended task.
struct Stack {
  // Innermost first. The last `unplaced` are Python frames whose place among the native ones is
  // not known, for the reason in `why_unplaced`.
  std::vector<Frame> frames;
  size_t unplaced = 0;
  std::string why_unplaced;
  std::vector<std::string> notes;
  std::optional<Caller> caller;  // that it works for
};

// The thread of a GPU that is in focus. The host's frames below it are those of its kernel's
// launch. It has no frames, block or thread if the thread that faulted has exited.
struct DeviceStack : Stack {
  std::array<uint32_t, 3> block{};
  std::array<uint32_t, 3> thread{};
  uint64_t launch = 0;  // 0 if none was recorded, and the host's frames are the current ones
  // Recorded launches from other lines that fit as well as `launch`: the latest of each line.
  std::vector<uint64_t> other_launches;
  bool host_is_in_launch = false;     // it waits there until the kernel has ended
  std::string exception;              // empty if there was no fault
  std::shared_ptr<const Site> fault;  // of the instruction that faulted; null if it is not known
};

// What a suspended stack waits for.
struct Awaited {
  struct Other {
    Address id;
    std::string name;

    bool operator==(const Other&) const = default;
  };

  std::string kind;           // docs/tasks.md lists them; empty if it is not known
  std::string text;           // completes "waits for", and names none of the `others`
  std::vector<Other> others;  // the stacks whose progress can end the wait, where that is known
};

// Frames that no thread runs at this moment, such as those of a task. They come from a pack.
struct SuspendedStack : Stack {
  std::string kind;  // "task"
  std::string name;
  int tid = 0;  // of the thread that will resume it; 0 if that is not known
  Address id;   // of its object in the target; null if it has none
  Awaited awaited;
};

struct Wait;  // inspect/diagnose/hangs/wait.h

struct ThreadStack : Stack {
  int tid = 0;  // 0 for a Python thread state whose thread was not found
  std::string name;
  std::optional<bool> has_python_state;
  std::optional<GilUse> gil;
  bool collecting = false;
  std::optional<DeviceStack> device;

  // Where the thread stands in pyext's own Python code, whose frames are left out.
  std::shared_ptr<const cpython::Frame> agent;

  Registers registers;  // of the innermost frame
  Address pthread;      // Python's name for it too
  // What it waits for with no time limit. The diagnosis sets it; null if that is not known.
  std::shared_ptr<const Wait> wait;
};

// 4182 "MainThread"
inline std::string thread_label(int tid, const std::string& name) {
  const std::string number = tid != 0 ? std::to_string(tid) : "?";
  return name.empty() ? number : fmt::format("{} \"{}\"", number, name);
}

struct RankState;  // inspect/stack/collectives.h

// A process's place in a distributed job.
struct JobRole {
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string rank_variable;  // that gave the rank; empty if a library's own state did
  // For a worker that loads data, or the like, which has no rank itself.
  std::optional<int> child_of_rank;
  std::string collective;            // that it waits in: "all_reduce"
  std::optional<uint64_t> sequence;  // of that collective, in its group
  std::string group;                 // the name of that group
  // Tells two jobs apart: the same on all ranks of one, such as its rendezvous port. May be empty.
  std::string job;
  // Its number among the processes that its parent has started together, if a pack knows that.
  std::optional<int> spawn_index;
  std::string task;  // of a rank's worker. It completes "is": "loading sample 13"
  std::shared_ptr<const RankState> state;  // null if the process has none
};

// What kept a live process from running before pyext looked at it.
enum class Suspension : uint8_t { kNone, kSignal, kDebugger, kFrozen };

struct ProcessStacks {
  int pid = 0;
  std::optional<std::string> host;
  std::string python_version;
  bool free_threaded = false;
  std::optional<Crash> crash;
  std::vector<std::string> notes;
  std::vector<ThreadStack> threads;  // the one that crashed, the main one, then by id
  std::vector<Finding> findings;
  JobRole role;
  std::vector<SuspendedStack> suspended;
  std::optional<Death> death;
  std::vector<std::string> command;  // empty if it is not known
  int parent = 0;                    // the pid; 0 if it is not known
  std::optional<double> time;        // at which a live process was read, in seconds since 1970
  Suspension suspension = Suspension::kNone;
};

}  // namespace pyext

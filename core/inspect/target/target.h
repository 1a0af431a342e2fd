#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inspect/target/answers.h"
#include "platform/arch/registers.h"
#include "platform/linux/crash.h"
#include "platform/linux/mapping.h"
#include "platform/memory/address.h"
#include "platform/memory/memory_source.h"

namespace pyext {

class TargetFiles;
struct SavedReport;  // inspect/stack/saved_report.h

struct ProcessInfo {
  int pid = 0;
  std::optional<std::string> host;
  std::vector<std::string> notes;  // what limits this view of the process
  // A file that changed after this is not what the process read. In ns since 1970; 0 if unknown.
  int64_t loaded_by_ns = 0;
  bool is_forked = false;            // it came from fork(), and has run no other program since
  std::vector<std::string> command;  // empty if it is not known
  // Whether it has a handler for a signal that asks for something, such as SIGTERM.
  std::optional<bool> catches_signals;
};

// The target's clocks at one moment, in seconds.
struct Clocks {
  double wall = 0;  // since 1970
  std::optional<double> monotonic;
};

struct Thread {
  int tid = 0;
  std::string name;  // the kernel's name for it, where that is known and says something
};

// The thread of a GPU that a debugger has in focus, or a fault whose thread has exited.
struct DeviceFocus {
  struct Frame {
    std::string function;
    std::string file;
    int line = 0;
    Address pc;
  };

  std::array<uint32_t, 3> block{};
  std::array<uint32_t, 3> thread{};
  std::vector<Frame> frames;  // innermost first, so the last is the kernel; none with no thread
  std::string kernel;         // its mangled name, if that is known
  std::array<uint32_t, 3> grid_size{};
  std::array<uint32_t, 3> block_size{};
  std::string exception;       // in the debugger's words; empty if there was no fault
  std::optional<Frame> fault;  // the instruction that faulted, which the thread may have left
};

// A process to look at: live, in a core file, or held by a debugger. Nothing here changes it.
//
// This is the one seam between pyext and the thing that it inspects. Decoders get memory, files and
// registers from here and from nowhere else, so a Target that wraps another can record all that a
// report needs, and a Target can be made up for a test.
class Target : public MemorySource {
 public:
  virtual ProcessInfo info() = 0;
  // Two Targets with the same identity are the same process, and their modules() tell a replaced
  // library from the one before. Empty for a core or a remote process: their files are found by a
  // search, whose result the user can change between two commands.
  virtual std::string identity() { return ""; }
  virtual const Architecture& architecture() { return host_architecture(); }

  // Nothing for a core or a remote process, to which this host's clocks do not apply.
  virtual std::optional<Clocks> clocks() { return std::nullopt; }

  // Only cuda-gdb has one.
  virtual std::optional<DeviceFocus> device_focus() { return std::nullopt; }

  // In address order.
  virtual std::vector<Module> modules() = 0;

  // The only way to open a file whose path comes from the target.
  virtual TargetFiles& files() = 0;

  virtual std::optional<Crash> crash() = 0;

  // Runs `inspect`, perhaps on another thread, while the target stands still. Threads, registers
  // and stacks are to be read in there, and all else outside: a live process waits meanwhile.
  // Calls may be nested.
  virtual void while_stopped(const std::function<void()>& inspect) { inspect(); }

  virtual bool stands_still() { return true; }
  // Whether work is best done before while_stopped(), so that the process does not wait for it.
  virtual bool wants_rehearsal() { return !stands_still(); }

  virtual std::vector<Thread> threads() = 0;
  // The id by which the target itself knows a thread. It differs in a container.
  virtual int own_thread_id(int tid) { return tid; }
  // A count that grows whenever a thread has run. It is needed only if the target cannot stand
  // still.
  virtual uint64_t wakings(int /*tid*/) { return 0; }

  // The pc and sp are always known. Throws an Error that says why a thread has none to give.
  virtual Registers registers(int tid) = 0;

  // The rest is for snapshots: see inspect/snapshot.

  // For what follows from files other than its libraries, such as its source files.
  Answers& answers() { return answers_; }
  // The same memory, for bytes that a snapshot has no need of.
  virtual MemorySource& unrecorded() { return *this; }
  // These two are null unless the target is a snapshot.
  virtual const SavedLibrary* saved_library(Address /*start*/) { return nullptr; }
  virtual const SavedReport* saved_report() { return nullptr; }

 private:
  Answers answers_;
};

}  // namespace pyext

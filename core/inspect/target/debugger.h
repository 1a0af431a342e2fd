#pragma once

// The one boundary between the core and a debugger.
//
// The core asks a Debugger for all that it cannot read or do itself. Each plugin implements this
// interface in Python: see the protocol Adapter in frontends/bindings/pyext_binding.py, which has
// the same methods, and pyext_records.py beside it. In the other direction, a plugin calls the
// core's Session (frontends/commands/session.h). The unit tests have a FakeDebugger.
//
// A method that fails throws Error. Nothing here resumes the program: see control/action.h.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/target/target.h"
#include "inspect/target/typed_location.h"

namespace pyext {

// What a debugger is looking at.
struct Origin {
  int pid = 0;
  bool local = false;     // a live process on this machine, as far as the debugger knows
  std::string core_path;  // empty unless it is a core file
};

struct SignalInfo {
  int number = 0;
  int code = 0;
  Address address;
};

// A C or C++ value of a type that pyext can print.
struct NativeValue {
  size_t printer = 0;  // which of all_printers() its type matches
  std::string bytes;   // the value itself, since one in a register has no address
};

// One of the user's own breakpoints.
struct Breakpoint {
  int number = 0;
  std::string location;  // as it was typed; empty if it has none, or none in the code
  bool enabled = true;
  int hits = 0;
  bool bound = false;
  bool temporary = false;
  uint64_t ignore = 0;
  std::string condition;
};

// Which of a debugger's processes is selected.
struct DebuggedProcess {
  int number = 0;         // lasts over runs
  bool is_child = false;  // which the debugger follows for pyext
};

// What pyext is to do about the children of a process.
enum class ChildPolicy : uint8_t { kIgnore, kTell, kFollow };

// How the next child starts, and whether the debugger is to follow it.
enum class Birth : uint8_t {
  kNone,        // none is expected
  kUnfollowed,  // in any way
  kFork,        // as a copy of its parent
  kForkToExec,  // the same, but only to run another program
  kSpawn,       // in its parent's memory, until it runs another program
};

class Debugger {
 public:
  virtual ~Debugger() = default;

  // --- The process. target_of() in debugged_target.h makes a Target of these.

  // Nothing if there is no process or core.
  virtual std::optional<Origin> origin() = 0;
  // Differs whenever the process has run, or is another one.
  virtual uint64_t stop_count() = 0;
  virtual std::vector<Thread> threads() = 0;
  // The values, in the innermost frame, of those of `names` that the debugger has.
  virtual std::map<std::string, uint64_t> registers(int tid,
                                                    const std::vector<std::string>& names) = 0;
  // The signal at which the thread stands.
  virtual std::optional<SignalInfo> signal(int tid) = 0;
  // All of the bytes, or none. The debugger's breakpoint instructions do not show.
  virtual std::string read(Address address, size_t size) = 0;
  virtual bool has_device_memory() = 0;
  virtual std::string read_device(Address address, size_t size) = 0;
  virtual std::optional<DeviceFocus> device_focus() = 0;
  virtual std::vector<Mapping> mappings() = 0;
  // The program and libraries that the debugger has found on this machine. They outlast the
  // process.
  virtual std::vector<std::string> files() = 0;

  // --- What the user has selected.

  virtual int selected_thread() = 0;
  // The stack pointer of the selected frame.
  virtual Address selected_frame() = 0;
  // Selects a frame of the selected thread, silently. Inlined calls share a stack pointer with the
  // frame that holds them, and on aarch64 a function that needs no stack shares its caller's.
  // `depth` counts from the outermost of them inward. Returns false if there is none.
  virtual bool select_frame(Address sp, int depth) = 0;
  // In the selected frame, calling no function. Nothing if pyext does not print its type.
  virtual std::optional<NativeValue> evaluate(const std::string& expression) = 0;

  // --- Breakpoints.

  virtual std::vector<Breakpoint> breakpoints() = 0;
  // As if the user had typed it, but silently and pending if need be. Returns its number.
  virtual int add_breakpoint(const TypedLocation& location) = 0;
  // Whether to send an event whenever the loader starts or ends a change to its libraries, and
  // whenever the debugger reads the loader's list. It lasts over runs.
  virtual void watch_loads(bool on) = 0;
  // The process itself says that its loader calls this function at each change. The debugger's
  // symbols say otherwise if the loader's file has been replaced, and then only this counts.
  virtual void confirm_load_notifier(Address function) = 0;
  // The addresses of the hidden breakpoints behind watch_loads().
  virtual std::vector<Address> loader_traps() = 0;
  // Makes these the hidden breakpoints, each of which sends an event. They end with the process.
  virtual void set_traps(const std::vector<Address>& addresses) = 0;
  // The same for hardware watchpoints on reads of four bytes. Returns false, and sets none, if the
  // debugger cannot do that, the user has some, or the process would outlive a debugger that is
  // killed: its watchpoints would stay, and end the process with SIGTRAP.
  virtual bool set_watches(const std::vector<Address>& addresses) = 0;

  // Makes one of the user's breakpoints stop only if Session::evaluate gives a true value for
  // `condition`, or fails. An empty one removes that.
  virtual void set_tensor_condition(int number, const std::string& condition) = 0;

  // --- Hardware watchpoints on writes, by any thread. Each is for an aligned 1, 2, 4 or 8 bytes.

  // How many of the processor's are in use for something else.
  virtual size_t other_watchpoints() = 0;
  // Makes these pyext's. Each sends an event, and is removed before a detach.
  virtual void set_write_watchpoints(const std::vector<AddressRange>& ranges) = 0;
  // The starts of those that the user has not deleted or disabled.
  virtual std::vector<Address> write_watchpoints() = 0;

  // --- Changing the process. Use these two only through a control::Transaction.

  virtual void write(Address address, const std::string& bytes) = 0;
  // Of the selected thread.
  virtual void set_pc(Address pc) = 0;

  // --- Children: see control/children.h. By default a debugger has one process.

  virtual DebuggedProcess selected_process() { return {}; }
  virtual ChildPolicy child_policy() { return ChildPolicy::kIgnore; }
  // The rest are called only under ChildPolicy::kFollow.
  virtual void expect_child(Birth /*birth*/) {}
  // Their pids.
  virtual std::vector<int> followed_children() { return {}; }
  // Detaches from it as soon as the debugger can.
  virtual void release_child(int /*pid*/) {}
  // Of the selected thread.
  virtual void set_register(const std::string& /*name*/, Address /*value*/) {}

  // --- The debugger's own symbols.

  // From now on, it reads a library's symbols only when told. Returns false if the debugger sees to
  // that itself.
  virtual bool defer_symbols() = 0;
  // It reads all that it has left out, and from now on those of each new library.
  virtual void stop_deferring_symbols() = 0;
  // For the libraries that hold these addresses.
  virtual void read_symbols(const std::vector<Address>& addresses) = 0;
  // For generated code: the ELF object that describes each pc. With `replace`, the debugger drops
  // the others that it was given before.
  virtual void read_generated_symbols(const std::map<Address, std::string_view>& objects,
                                      bool replace) = 0;
};

}  // namespace pyext

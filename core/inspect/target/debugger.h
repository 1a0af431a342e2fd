#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "platform/elf/cursor.h"
#include "platform/memory/address.h"

namespace pyext {

// A C or C++ value of a type that pyext can print.
struct NativeValue {
  size_t printer = 0;  // which of printer_patterns() its type matches
  std::string bytes;   // the value itself, since one in a register has no address
};

// One of the user's own.
struct Breakpoint {
  int number = 0;
  std::string location;  // as it was typed; empty if it has none, or none in the code
  bool enabled = true;
  int hits = 0;
  bool bound = false;
  bool temporary = false;
  uint64_t ignore = 0;
};

// The acting half of a plugin. A method that fails throws Error.
class Debugger {
 public:
  virtual ~Debugger() = default;

  // The stack pointer of the frame that the user has selected.
  virtual Address selected_frame() = 0;

  // Selects a frame of the selected thread, silently. Inlined calls share a stack pointer with the
  // frame that holds them: `depth` counts from that one inward. Returns false if there is none.
  virtual bool select_frame(Address sp, int depth) = 0;

  // In the selected frame, calling no function. Nothing if pyext does not print its type.
  virtual std::optional<NativeValue> evaluate(const std::string& expression) = 0;

  virtual std::vector<Breakpoint> breakpoints() = 0;
  // As if the user had typed it, but silently and pending if need be. Returns its number.
  virtual int add_breakpoint(const std::string& location) = 0;

  // Whether to send an event whenever the loader starts or ends a change to its libraries. That is
  // before they are initialised, and after the debugger has heard of them. It lasts over runs.
  virtual void watch_loads(bool on) = 0;
  // Makes these the hidden breakpoints, each of which sends an event. They end with the process.
  virtual void set_traps(const std::vector<Address>& addresses) = 0;

  // The same for hardware watchpoints on reads of four bytes. Returns false, and sets none, if the
  // debugger cannot do that, the user has some, or the process would outlive a debugger that is
  // killed: its watchpoints would stay, and end the process with SIGTRAP.
  virtual bool set_watches(const std::vector<Address>& addresses) = 0;

  // The addresses of the hidden breakpoints behind watch_loads().
  virtual std::vector<Address> loader_traps() = 0;
  // All of the bytes, or none. The debugger's breakpoint instructions do not show.
  virtual std::string read(Address address, size_t size) = 0;

  // These two change the process. Use them only through a control::Transaction.
  virtual void write(Address address, const std::string& bytes) = 0;
  // Of the selected thread.
  virtual void set_pc(Address pc) = 0;

  // From now on, to read a library's symbols only when told. Returns false if the debugger sees to
  // that itself.
  virtual bool defer_symbols() = 0;
  // For the libraries that hold these addresses.
  virtual void read_symbols(const std::vector<Address>& addresses) = 0;
};

}  // namespace pyext

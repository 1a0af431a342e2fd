#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inspect/target/target.h"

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

// The reading half of a plugin: a debugger's process, in the debugger's own terms. A method that
// fails throws Error.
class Inferior {
 public:
  virtual ~Inferior() = default;

  // Nothing if there is no process or core.
  virtual std::optional<Origin> origin() = 0;
  // Differs whenever the process has run, or is another one.
  virtual uint64_t stop_count() = 0;
  virtual std::vector<Thread> threads() = 0;
  virtual int selected_thread() = 0;
  // The values, in the innermost frame, of those of `names` that the debugger has.
  virtual std::map<std::string, uint64_t> registers(int tid,
                                                    const std::vector<std::string>& names) = 0;
  // The signal at which the thread stands.
  virtual std::optional<SignalInfo> signal(int tid) = 0;
  // All of the bytes, or none.
  virtual std::string read(Address address, size_t size) = 0;
  virtual bool has_device_memory() = 0;
  virtual std::string read_device(Address address, size_t size) = 0;
  virtual std::optional<DeviceFocus> device_focus() = 0;
  virtual std::vector<Mapping> mappings() = 0;
  // The program and libraries that the debugger has found on this machine.
  virtual std::vector<std::string> files() = 0;
};

// The Target behind a debugger, valid until the process next runs. A core file and the memory of
// a local process are read directly: that is faster, and gives what the pyext program gives.
// Throws an Error if the debugger has no process.
std::unique_ptr<Target> target_of(Inferior& inferior);

}  // namespace pyext

#pragma once

#include <string>
#include <vector>

#include "control/transaction.h"
#include "inspect/report/style.h"
#include "inspect/target/debugger.h"
#include "inspect/values/stop.h"

// The core never resumes the target. A plugin sends it events, and applies the actions that it gets
// back.
namespace pyext::control {

struct Event {
  enum class Kind : uint8_t {
    kLoader,       // the loader's libraries change; the debugger runs on unless told to stop
    kTrap,         // a hidden breakpoint at `pc`; likewise
    kWatch,        // a hidden watchpoint; likewise
    kArrived,      // a Resume::kStep or kRun has ended as it should, at `pc` and `sp`
    kStopped,      // the debugger has stopped, for whatever reason
    kAttached,     // the same, for the first look at a process or core
    kBreakpoints,  // the user has added one, or changed one in a .py file
    kLeaving,      // the debugger is about to detach; not every debugger says so
    kExited,       // by itself or by a signal
    kGone,         // killed or detached
  };

  Kind kind = Kind::kStopped;
  Address pc;
  Address sp;
};

// What a plugin does after a command, or after kArrived.
enum class Resume : uint8_t {
  kNo,
  kContinue,  // as the user's own `continue` does
  kStep,      // one instruction, without a word, and then kArrived or kStopped
  kRun,       // until a trap stops it, and then the same
  kShow,      // stay, and show the debugger's own frame
};

struct Action {
  bool stop = false;
  std::string report;
  Resume resume = Resume::kNo;
};

// The debugger, as the state machines see it.
class Host {
 public:
  virtual ~Host() = default;

  virtual Debugger& actor() = 0;
  virtual BinaryCache& binaries() = 0;
  virtual const Style& colours() const = 0;
  virtual bool has_process() = 0;
  virtual bool is_core() = 0;
  // The files that the debugger knows of, which outlast the process.
  virtual std::vector<std::string> files() = 0;
  // These throw an Error if there is no process.
  virtual Stop& stop() = 0;
  virtual int selected_thread() = 0;
};

inline Transaction begin_change(Host& host) {
  return {host.stop().process().memory(), [&host](Address address, const std::string& bytes) {
            host.actor().write(address, bytes);
          }};
}

}  // namespace pyext::control

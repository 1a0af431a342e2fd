#pragma once

// This folder decides when a debugged program stops.
//
// The Controller holds all that pyext waits for in one debugger. A command changes that state, and
// then calls arm(), which gives the debugger the hidden breakpoints that are needed. As the program
// runs, the plugin reports each hit as an Event, and the Controller answers with an Action
// (action.h). Each part below it is a small state machine:
//
//   LoadWatches, Arrivals   break-on-load, from the loader's link map
//   Watches                 break-on-throw, and the like in packs
//   PythonControl           py-break and the steps, through the agent in the program
//   LazySymbols             which libraries the debugger reads symbols for
//   Guard                   cleans up if the debugger is killed

#include <memory>
#include <vector>

#include "control/arrivals.h"
#include "control/guard.h"
#include "control/host.h"
#include "control/lazy_symbols.h"
#include "control/load_watches.h"
#include "control/python_control.h"
#include "control/watches.h"

namespace pyext::control {

class Controller {
 public:
  Action on_event(const Event& event, Host& host);

  // These return what to tell the user.
  std::string watch_load(LoadWatch watch, Host& host);
  std::string explain(const std::vector<Breakpoint>& breakpoints, bool all, Host& host) const;

  bool has_run() const { return has_run_; }
  LoadWatches& load_watches() { return load_watches_; }

  PythonControl& python() { return python_; }

  // The one object of this kind of Watches. It is made at first use.
  template <class Kind>
  Kind& watches() {
    for (const std::unique_ptr<Watches>& each : watches_) {
      if (auto* found = dynamic_cast<Kind*>(each.get())) return *found;
    }
    return static_cast<Kind&>(*watches_.emplace_back(std::make_unique<Kind>()));
  }

  void defer_symbols(Host& host);
  // Null unless pyext chooses which symbols the debugger reads.
  LazySymbols* lazy_symbols() { return lazy_ ? &*lazy_ : nullptr; }

  // Gives the debugger the hidden breakpoints that are needed now. Call it after any change.
  void arm(Host& host, bool libraries_changed = true);
  // Arms also if `change` throws, for as much as it has changed by then.
  void change_and_arm(const std::function<void()>& change, Host& host,
                      bool libraries_changed = true);

 private:
  Action dispatch(const Event& event, Host& host);
  Action on_trap(Address pc, Host& host);
  Action on_loader(Host& host, bool debugger_looked);
  Action on_attached(Host& host);
  Action on_stopped(Host& host);
  std::string stop_relying_on_loads(std::string_view why, Host& host);
  Action on_exit(Host& host);
  void catch_up(Host& host);
  void program_ended(Ending ending);
  LoadWatches::SetBreakpoint breakpoint_setter(Host& host);

  Arrivals arrivals_;
  LoadWatches load_watches_;
  std::vector<std::unique_ptr<Watches>> watches_;
  PythonControl python_;
  Guard guard_;
  std::vector<Address> traps_;
  std::optional<LazySymbols> lazy_;
  Address load_notifier_;  // null until the debugger has been told of it
  bool watching_loads_ = false;
  bool has_run_ = false;
  bool loses_loads_ = false;  // and the user has been told so, for this process
};

}  // namespace pyext::control

#pragma once

// This folder decides when a debugged program stops.
//
// The Controller holds all that pyext waits for in one process. A command changes that state, and
// then calls arm(), which gives the debugger the hidden breakpoints that are needed. As the program
// runs, the plugin reports each hit as an Event, and the Controller answers with an Action
// (action.h). Each part below it is a small state machine:
//
//   LoadWatches, Arrivals   break-on-load, from the loader's link map
//   Watches                 break-on-throw, and the like in packs
//   PythonControl           py-break and the steps, through the agent in the program
//   LazySymbols             which libraries the debugger reads symbols for
//   ChildWatch              which children the debugger follows
//   Guard                   cleans up if the debugger is killed
//
// What the user has asked for is in the Requests, which it shares with the Controllers of the other
// processes (processes.h).

#include <memory>
#include <vector>

#include "control/arrivals.h"
#include "control/guard.h"
#include "control/host.h"
#include "control/lazy_symbols.h"
#include "control/load_watches.h"
#include "control/python_control.h"
#include "control/requests.h"
#include "control/watches.h"
#include "inspect/diagnose/unbound.h"

namespace pyext::control {

class Controller {
 public:
  explicit Controller(std::shared_ptr<Requests> requests = std::make_shared<Requests>(),
                      DebuggedProcess process = {});

  Action on_event(const Event& event, Host& host);

  // These return what to tell the user.
  std::string watch_load(LoadWatch watch, Host& host);
  std::string explain(const std::vector<Breakpoint>& breakpoints, bool all, Host& host) const;
  // The same as data, with one entry for each location.
  std::vector<std::optional<diagnose::Reason>> reasons_not_to_bind(
      const std::vector<std::string>& locations, Host& host) const;

  Requests& requests() { return *requests_; }
  bool has_run() const { return has_run_; }
  bool is_behind() const { return revision_ != requests_->revision; }
  // It is that of a child, which the debugger no longer has.
  bool is_over() const { return is_over_; }
  LoadWatches& load_watches() { return requests_->load_watches; }

  PythonControl& python() { return python_; }

  // The one object of this kind of Watches. It is made at first use.
  template <class Kind>
  Kind& watches() {
    copy_shared_watches();
    for (const std::unique_ptr<Watches>& each : watches_) {
      if (auto* found = dynamic_cast<Kind*>(each.get())) return *found;
    }
    return static_cast<Kind&>(add_watches(std::make_unique<Kind>()));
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
  Watches& add_watches(std::unique_ptr<Watches> watches);
  void copy_shared_watches();
  bool has_requests() const;
  void update_traps(Host& host, bool libraries_changed);
  Action dispatch(const Event& event, Host& host);
  Action on_trap(Address pc, Host& host);
  Action on_loader(Host& host, bool debugger_looked);
  Action on_attached(Host& host);
  Action on_stopped(Host& host);
  std::string stop_relying_on_loads(std::string_view why, Host& host);
  Action on_exit(Host& host);
  void catch_up(Host& host);
  void program_ended(Ending ending, Host& host);
  LoadWatches::SetBreakpoint breakpoint_setter(Host& host);

  std::shared_ptr<Requests> requests_;
  uint64_t revision_ = 0;  // of the Requests, as this process last heard
  bool is_child_;
  Arrivals arrivals_;
  std::vector<std::unique_ptr<Watches>> watches_;
  PythonControl python_;
  ChildWatch children_;
  Guard guard_;
  std::vector<Address> traps_;
  std::optional<LazySymbols> lazy_;
  Address load_notifier_;  // null until the debugger has been told of it
  bool watching_loads_ = false;
  bool has_run_ = false;
  bool has_shown_place_ = false;  // of the stop that the debugger is about to report
  bool is_over_ = false;
  bool awaits_exec_ = false;  // so nothing in this program is worth a breakpoint
  bool loses_loads_ = false;  // and the user has been told so, for this process
};

}  // namespace pyext::control

#include "control/controller.h"

#include <algorithm>

#include "control/element_watches.h"
#include "control/module_line.h"
#include "control/unbound_report.h"
#include "inspect/symbols/loader.h"
#include "support/interrupt.h"

namespace pyext::control {
namespace {

constexpr std::string_view kNoLoaderTrap = "the debugger finds no _dl_debug_state in the loader";

// Before the loader has run, only the program, the loader and the vDSO are there.
bool has_shared_libraries(Process& process) {
  constexpr int kBeforeLoader = 2;
  return std::ranges::count_if(process.libraries().all(), [](const Library& library) {
           return library.is_loaded() && library.path() != kVdsoName;
         }) > kBeforeLoader;
}

}  // namespace

Controller::Controller(std::shared_ptr<Requests> requests, DebuggedProcess process)
    : requests_(std::move(requests)),
      revision_(requests_->revision),
      is_child_(process.is_child),
      python_(requests_->breakpoints, process.is_child),
      children_(requests_->births, process) {
  if (requests_->defers_symbols) lazy_.emplace();
}

Watches& Controller::add_watches(std::unique_ptr<Watches> watches) {
  if (auto shared = watches->for_another_process()) requests_->watches.push_back(std::move(shared));
  return *watches_.emplace_back(std::move(watches));
}

void Controller::copy_shared_watches() {
  for (const auto& shared : requests_->watches) {
    const auto is_same_kind = [&kind = *shared](const Watches& own) {
      return typeid(own) == typeid(kind);
    };
    if (std::ranges::none_of(watches_, [&](const auto& own) { return is_same_kind(*own); }))
      watches_.push_back(shared->for_another_process());
  }
}

Action Controller::on_event(const Event& event, Host& host) {
  if (event.kind == Event::Kind::kLeaving) {
    const Uninterrupted uninterrupted;
    if (python_.on_leaving(host)) guard_.cover_agent({});
    return {};
  }
  if (event.kind == Event::Kind::kShown) {
    const bool is_own = std::exchange(has_shown_place_, false) || python_.made_last_stop(host);
    return is_own ? Action() : Action::notify(module_line(host));
  }
  using enum Event::Kind;
  constexpr std::array kNeedNewLook{kLoader, kLoaderAhead,  kAttached, kBreakpoints,
                                    kForked, kForkedToExec, kRequests};
  const bool looks_anew = std::ranges::count(kNeedNewLook, event.kind) > 0;
  Action action;
  try {
    action = dispatch(event, host);
  } catch (const std::exception&) {
    update_traps(host, looks_anew);
    throw;
  }
  if (action.place) has_shown_place_ = true;
  if (!is_over_) update_traps(host, looks_anew);
  action.notices += guard_.take_warning();
  return action;
}

void Controller::change_and_arm(const std::function<void()>& change, Host& host,
                                bool libraries_changed) {
  try {
    change();
  } catch (const std::exception&) {
    arm(host, libraries_changed);
    throw;
  }
  arm(host, libraries_changed);
}

Action Controller::dispatch(const Event& event, Host& host) {
  Action action;
  switch (event.kind) {
    case Event::Kind::kLoader:
    case Event::Kind::kLoaderAhead:
      action = on_loader(host, event.kind == Event::Kind::kLoader);
      break;
    case Event::Kind::kTrap:
      action = on_trap(event.pc, host);
      break;
    case Event::Kind::kWatch:
      action = python_.on_hook_watchpoint(host);
      break;
    case Event::Kind::kWritten:
    case Event::Kind::kWriter:
      action = watches<ElementWatches>().on_event(event, host);
      break;
    case Event::Kind::kAttached:
      action = on_attached(host);
      break;
    case Event::Kind::kStopped:
      action = on_stopped(host);
      action.notices += python_.after_stop(host);
      break;
    case Event::Kind::kHalted:
      python_.on_stopped(host);
      action.notices = python_.after_stop(host);
      break;
    case Event::Kind::kBreakpoints:
      if (lazy_) lazy_->for_new_breakpoints(host);
      action.notices = python_.follow_debugger(host);
      revision_ = ++requests_->revision;
      break;
    case Event::Kind::kForked:
      catch_up(host);
      [[fallthrough]];
    case Event::Kind::kRequests:
      revision_ = requests_->revision;
      if (awaits_exec_) break;
      if (lazy_) lazy_->for_new_breakpoints(host);
      action.notices = python_.catch_up(host);
      break;
    case Event::Kind::kForkedToExec:
      awaits_exec_ = true;
      break;
    case Event::Kind::kExited:
      action = on_exit(host);
      program_ended(Ending::kProcess, host);
      break;
    case Event::Kind::kGone:
      program_ended(Ending::kProcess, host);
      break;
    case Event::Kind::kExec:
      program_ended(Ending::kExec, host);
      break;
    case Event::Kind::kLeaving:
    case Event::Kind::kShown:
      break;
  }
  return action;
}

Action Controller::on_trap(Address pc, Host& host) {
  python_.before_trap(pc, host);
  if (children_.has_trap(pc)) {
    Action action = children_.on_trap(pc, has_requests(), host);
    if (!action.notices.empty()) return action;
  }
  Action joined;  // Several commands can wait at one address.
  const auto join = [&](Action action) {
    joined.reasons.insert(joined.reasons.end(), action.reasons.begin(), action.reasons.end());
    joined.notices += action.notices;
    if (action.place) joined.place = std::move(action.place);
  };
  for (const auto& each : watches_) {
    if (each->has_trap(pc)) join(each->on_trap(pc, host));
  }
  if (!joined.stops()) join(python_.on_trap(pc, host));
  return joined;
}

Action Controller::on_loader(Host& host, bool debugger_looked) {
  if (python_.has_lost_stub(host)) program_ended(Ending::kExec, host);
  const std::vector<Arrival> arrivals = arrivals_.update(host.stop().process(), debugger_looked);
  const std::string warning =
      arrivals_.problem().empty() ? "" : stop_relying_on_loads(arrivals_.problem(), host);
  try {
    if (lazy_) lazy_->for_arrivals(arrivals, host);
  } catch (const Interrupted&) {
    arrivals_.forget(arrivals);
    throw;
  }
  Action action = requests_->load_watches.on_arrivals(arrivals, host, breakpoint_setter(host));
  action.notices.insert(0, warning);
  return action;
}

Action Controller::on_attached(Host& host) {
  if (!watching_loads_ || !host.has_process()) return {};
  catch_up(host);
  if (arrivals_.problem().empty() || !has_shared_libraries(host.stop().process())) return {};
  return Action::notify(stop_relying_on_loads(arrivals_.problem(), host));
}

Action Controller::on_stopped(Host& host) {
  python_.on_stopped(host);
  if (lazy_ && python_.made_last_stop(host)) {
    lazy_->for_own_stop(host);
  } else if (lazy_) {
    lazy_->for_stacks(host, false);
  }
  if (!watching_loads_ || arrivals_.has_followed() || !host.has_process() || host.is_core() ||
      !host.debugger().loader_traps().empty() || !has_shared_libraries(host.stop().process()))
    return {};
  return Action::notify(stop_relying_on_loads(kNoLoaderTrap, host));
}

// Returns what to tell the user.
std::string Controller::stop_relying_on_loads(std::string_view why, Host& host) {
  if (std::exchange(loses_loads_, true) || is_child_) return "";
  std::string text = fmt::format("pyext cannot follow the loading of libraries, as {}.", why);
  if (lazy_) {
    lazy_.reset();
    requests_->defers_symbols = false;
    host.debugger().stop_deferring_symbols();
    text += " The debugger now reads all symbols itself, as it does without pyext.";
  }
  text += " break-on-load, break-on-throw and py-break may miss their stops.";
  return host.colours().warning(text) + "\n";
}

// What is loaded already has not just arrived.
void Controller::catch_up(Host& host) {
  if (!host.has_process()) return;
  const std::vector<Arrival> arrivals = arrivals_.update(host.stop().process());
  if (lazy_) lazy_->for_arrivals(arrivals, host);
}

Action Controller::on_exit(Host& host) {
  std::vector<Breakpoint> unbound = host.debugger().breakpoints();
  std::erase_if(unbound, [&](const Breakpoint& each) {
    return each.bound || requests_->bound_in_children.contains(each.number) || each.hits > 0 ||
           !each.enabled || each.location.empty() ||
           TypedLocation::parse(each.location).is_python_line();
  });
  const bool has_followed = arrivals_.has_followed() && !loses_loads_;
  return Action::notify(requests_->load_watches.on_exit(arrivals_.seen(), has_followed) +
                        python_.on_exit() + explain(unbound, true, host));
}

void Controller::program_ended(Ending ending, Host& host) {
  has_run_ = true;
  awaits_exec_ = false;
  is_over_ = is_child_ && ending == Ending::kProcess;
  children_.program_ended(host);
  for (const Breakpoint& each :
       is_child_ ? host.debugger().breakpoints() : std::vector<Breakpoint>()) {
    if (each.bound) requests_->bound_in_children.insert(each.number);
  }
  loses_loads_ = false;
  load_notifier_ = {};
  traps_.clear();
  guard_.release();
  python_.program_ended(ending);
  for (const auto& each : watches_) each->process_ended();
  arrivals_.process_ended();
  if (ending == Ending::kProcess && !is_child_) {
    requests_->load_watches.process_ended();
    requests_->births.has_told = false;
    requests_->bound_in_children.clear();
  }
  if (lazy_) lazy_->process_ended();
}

LoadWatches::SetBreakpoint Controller::breakpoint_setter(Host& host) {
  return [this, &host](const std::string& location) -> std::pair<int, std::string> {
    int number = 0;
    try {
      number = host.debugger().add_breakpoint(TypedLocation::parse(location));
    } catch (const Error& error) {
      return {0,
              Style::plain(fmt::format("No breakpoint at {}: {}", location, error.what())) + "\n"};
    }
    if (lazy_) lazy_->for_new_breakpoints(host);
    for (const Breakpoint& each : host.debugger().breakpoints()) {
      if (each.number == number && !each.bound) return {number, explain({each}, true, host)};
    }
    return {number, Style::plain(fmt::format("Breakpoint {} is at {}.", number, location)) + "\n"};
  };
}

std::string Controller::watch_load(LoadWatch watch, Host& host) {
  host.debugger().watch_loads(true);  // This fails before any change, as with no program.
  watching_loads_ = true;
  catch_up(host);
  const auto present =
      host.has_process() ? Arrivals::present(host.stop().process()) : std::vector<Arrival>();
  std::string report =
      requests_->load_watches.add(std::move(watch), present, host, breakpoint_setter(host));
  arm(host);
  return report;
}

std::string Controller::explain(const std::vector<Breakpoint>& breakpoints, bool all,
                                Host& host) const {
  return explain_breakpoints(breakpoints, all, arrivals_.seen(), host);
}

std::vector<std::optional<diagnose::Reason>> Controller::reasons_not_to_bind(
    const std::vector<std::string>& locations, Host& host) const {
  return find_reasons_not_to_bind(locations, arrivals_.seen(), host);
}

void Controller::defer_symbols(Host& host) {
  if (lazy_ || !host.debugger().defer_symbols()) return;
  lazy_.emplace();
  requests_->defers_symbols = true;
  catch_up(host);
  arm(host);
}

bool Controller::has_requests() const {
  return requests_->follows_all_children || !requests_->breakpoints->empty() ||
         !requests_->load_watches.all().empty() ||
         std::ranges::any_of(watches_, &Watches::is_active);
}

void Controller::arm(Host& host, bool libraries_changed) {
  revision_ = ++requests_->revision;
  update_traps(host, libraries_changed);
}

void Controller::update_traps(Host& host, bool libraries_changed) {
  const Uninterrupted uninterrupted;
  copy_shared_watches();
  // A child needs its C library found, to be released before it ends.
  const bool loads = !awaits_exec_ && (lazy_ || is_child_ || python_.is_active() || has_requests());
  if (watching_loads_ != loads) host.debugger().watch_loads(loads);
  watching_loads_ = loads;
  if (loads && libraries_changed && !load_notifier_ && host.has_process() && !host.is_core()) {
    load_notifier_ = read_link_map(host.stop().process()).notifier;
    if (load_notifier_) host.debugger().confirm_load_notifier(load_notifier_);
  }

  std::vector<Address> traps;
  if (!awaits_exec_) {
    if (python_.is_active() && libraries_changed && host.has_process()) python_.on_libraries(host);
    for (const auto& each : watches_) {
      each->update(host, libraries_changed);
      each->add_traps(traps);
    }
    python_.add_traps(traps);
  }
  if (libraries_changed) children_.update(host, has_requests());
  children_.add_traps(traps);
  std::ranges::sort(traps);
  traps.erase(std::ranges::unique(traps).begin(), traps.end());
  if (traps != traps_) {
    guard_.cover_traps(traps, host);
    host.debugger().set_traps(traps);
    traps_ = std::move(traps);
  }
  guard_.cover_agent(python_.wake_function());
}

}  // namespace pyext::control

#include "control/python_control.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "control/mailbox.h"
#include "control/pending_call.h"
#include "control/stub.h"
#include "inspect/symbols/loader.h"
#include "support/text.h"

namespace pyext::control {
namespace {

// So that no text of the user's or the target's is ever spliced into source.
std::string hexadecimal(std::string_view text) {
  std::string digits;
  for (const char c : text) digits += fmt::format("{:02x}", static_cast<unsigned char>(c));
  return digits;
}

ProcessStacks all_stacks(Host& host) {
  return host.stop().read_stacks({std::nullopt, Detail::kNames, false});
}

// In gdb's non-stop mode, some may be running.
bool all_stand_still(const ProcessStacks& stacks) {
  return std::ranges::all_of(stacks.threads, [](const ThreadStack& thread) {
    return thread.tid == 0 || static_cast<bool>(thread.registers.pc());
  });
}

ProcessStacks selected_stack(Host& host) {
  return host.stop().read_stacks({host.selected_thread(), Detail::kNames, false});
}

int native_hits(Host& host) {
  int hits = 0;
  for (const Breakpoint& each : host.debugger().breakpoints()) hits += each.hits;
  return hits;
}

std::optional<StopPlace> innermost_line(const ProcessStacks& stacks) {
  const std::vector<Frame>& frames = stacks.threads.at(0).frames;
  const auto found = std::ranges::find_if(frames, is_python);
  if (found == frames.end()) return std::nullopt;
  return StopPlace{stacks, std::vector{static_cast<size_t>(found - frames.begin())}};
}

}  // namespace

int PythonControl::add(PythonBreakpoint breakpoint) {
  breakpoint.number = ++last_number_;
  breakpoints_.push_back(std::move(breakpoint));
  return last_number_;
}

std::string PythonControl::follow_debugger(Host& host) {
  const Uninterrupted uninterrupted;
  const std::string before = settings();
  std::string notice;
  std::vector<Breakpoint> theirs = host.debugger().breakpoints();
  std::erase_if(theirs, [](const Breakpoint& each) {
    return each.bound || !TypedLocation::parse(each.location).is_python_line();
  });
  if (const std::string why = theirs.empty() ? "" : why_no_stub(host.architecture()); !why.empty())
    return host.colours().warning(why) + "\n";
  std::erase_if(breakpoints_, [&](const PythonBreakpoint& each) {
    return each.stands_for != 0 &&
           std::ranges::count(theirs, each.stands_for, &Breakpoint::number) == 0;
  });
  for (const Breakpoint& each : theirs) {
    PythonBreakpoint parsed = PythonBreakpoint::parse(each.location);
    parsed.condition = each.condition;
    parsed.stands_for = each.number;
    parsed.temporary = each.temporary;
    if (std::ranges::count(breakpoints_, each.number, &PythonBreakpoint::stands_for) == 0)
      notice +=
          Style::plain(fmt::format("Python breakpoint {} at {}.", add(parsed), parsed.location())) +
          "\n";
    PythonBreakpoint& ours =
        *std::ranges::find(breakpoints_, each.number, &PythonBreakpoint::stands_for);
    ours.enabled = each.enabled && (!ours.temporary || ours.hits <= ours.ignored_by_debugger);
    if (std::exchange(ours.ignored_by_debugger, each.ignore) != each.ignore)
      ours.ignore = each.ignore;
    ours.condition = parsed.condition;
  }
  return settings() == before || host.is_core() ? notice : notice + changed(host);
}

// The arguments of the agent's configure().
std::string PythonControl::settings() const {
  constexpr std::array kModes{"", "step", "next", "finish", "arrive", "walk"};
  std::string places;
  for (const PythonBreakpoint& each : breakpoints_) {
    if (each.enabled)
      places += fmt::format("({},'{}',{},'{}'),", each.number, hexadecimal(each.name), each.line,
                            hexadecimal(each.condition));
  }
  return fmt::format("({},{},[{}],'{}',{},{},{})", attachment_, version_, places,
                     kModes.at(static_cast<size_t>(step_.mode)), step_.pthread.value(), step_.depth,
                     asleep_ ? 1 : 0);
}

std::string PythonControl::announcement(Host& host) {
  const std::optional<cpython::Version>& version = host.stop().installation().version;
  if (!version || std::exchange(announced_, true)) return "";
  if (version->minor >= 12)
    return "pyext hooks into Python through sys.monitoring, until the last py-break is gone.\n";
  return "pyext hooks into Python through sys.setprofile, until the last py-break is gone. Before "
         "3.12 that can make calls ten times slower.\n";
}

// The agent reads the answer as the thread goes on.
void PythonControl::answer(const ThreadStack& thread, Host& host) {
  if (read_message(thread, "kind", host) == "load") {
    write_answer(thread, agent_source(), host);
    return;
  }
  write_answer(thread, settings(), host);
  delivered_ = version_;
  failed_tries_ = 0;
  injection_.withdraw();
}

// Returns whether some thread stands in the agent, and so will have the settings before it runs on.
bool PythonControl::answer_any(const ProcessStacks& stacks, Host& host) {
  // The selected thread is about to go on, so it hears first.
  for (const bool selected : {true, false}) {
    for (const ThreadStack& thread : stacks.threads) {
      if (!thread.agent || (thread.tid == host.selected_thread()) != selected) continue;
      answer(thread, host);
      return true;
    }
  }
  return false;
}

// A loop of pure Python passes none of the hidden breakpoints. Returns what to tell the user.
std::string PythonControl::interrupt_loops(const ProcessStacks& stacks, Host& host) {
  const std::optional<cpython::Python>& python = host.stop().installation().python;
  // A stub that is under way fetches the settings itself, and must not be entered again meanwhile.
  if (!python || injection_.is_under_way() || !all_stand_still(stacks)) return "";
  bool main_is_busy = false;
  bool others_are_busy = false;
  for (const ThreadStack& thread : stacks.threads) {
    const bool busy = thread.gil == GilUse::kWaits ||
                      (!thread.frames.empty() && thread.frames[0].site->glue == kInterpreterGlue);
    if (thread.tid == stacks.pid) main_is_busy = busy || thread.gil == GilUse::kHolds;
    if (thread.tid != stacks.pid) others_are_busy = others_are_busy || busy;
  }
  if (main_is_busy || pending_call_waits_for_free(*python)) injection_.queue_call(host);
  if (main_is_busy || !others_are_busy || python->layout.minor >= 12) return "";
  return "If all threads but the main one loop and call nothing, this waits for that one to run.\n";
}

std::string PythonControl::changed(Host& host) {
  ++version_;
  aimed_ = asleep_ = false;
  if (!host.has_process()) return "";
  const cpython::Installation& installation = host.stop().installation();
  if (!installation.problem.empty() && !installation.version) return "";  // It has yet to start.
  on_libraries(host);
  const ProcessStacks stacks = all_stacks(host);
  return answer_any(stacks, host) ? "" : interrupt_loops(stacks, host);
}

std::string PythonControl::step(StepMode mode, const ThreadStack& thread, size_t position,
                                Host& host) {
  const Frame& frame = thread.frames.at(position);
  hits_at_step_ = native_hits(host);
  const bool in_native = !thread.agent && std::none_of(thread.frames.data(), &frame, is_python) &&
                         frame.sp > host.debugger().selected_frame();
  if (mode == StepMode::kNative) {
    if (!thread.agent)
      throw Error(
          "step-native starts from a Python line. Get to one with py-finish, py-next or py-break.");
    walk_.emplace(thread);
    position = 0;
  }
  step_ = {mode == StepMode::kFinish && in_native ? StepMode::kArrive : mode, thread.pthread,
           static_cast<size_t>(
               std::ranges::count_if(std::span(thread.frames).subspan(position + 1), is_python))};
  try {
    std::string notice = changed(host);
    if (step_.mode == StepMode::kArrive) injection_.aim_at_return(thread, host);
    return notice;
  } catch (const std::exception&) {
    end_step();
    throw;
  }
}

void PythonControl::on_libraries(Host& host) {
  if (!notify_address_) {
    notify_address_ = find_in_c_runtime(host.stop().process(), kNotifyFunction).value_or(Address());
    attachment_ =
        static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  }
  if (aimed_ || !notify_address_ || delivered_ == version_ || injection_.is_under_way()) return;
  injection_.aim(host);
  aimed_ = host.stop().installation().library != nullptr;
}

void PythonControl::add_traps(std::vector<Address>& out) const {
  if (notify_address_ && (is_active() || injection_.is_under_way())) out.push_back(notify_address_);
  if (walk_) walk_->add_traps(out);
  if (hook_watchpoints_.trap()) out.push_back(hook_watchpoints_.trap());
  injection_.add_traps(out);
}

void PythonControl::end_step() {
  walk_.reset();
  why_not_landed_.clear();
  if (std::exchange(step_, {}).mode != StepMode::kNone) ++version_;
}

void PythonControl::on_stopped(Host& host) {
  end_step();  // The agent hears of that when it next calls.
  if (!std::exchange(unanswered_, false)) return;
  const Uninterrupted uninterrupted;
  answer_any(selected_stack(host), host);
}

bool PythonControl::on_leaving(Host& host) {
  if (!wake_function() || !host.has_process()) return false;
  const std::optional<cpython::Python>& python = host.stop().installation().python;
  return python && pending_call_waits_for_free(*python) && all_stand_still(all_stacks(host)) &&
         injection_.queue_call(host);
}

Action PythonControl::on_hook_watchpoint(Host& host) {
  const Uninterrupted uninterrupted;
  if (!hook_watchpoints_.are_set() || injection_.is_under_way() || hook_watchpoints_.wake(host) ||
      !asleep_)
    return {};
  // The agent is still taking its hooks off, and looks again when it has.
  for (const ThreadStack& thread : all_stacks(host).threads) {
    if (thread.agent || std::ranges::any_of(thread.frames, [](const Frame& each) {
          return each.site->file == kAgentFile;
        }))
      return {};
  }
  ++version_;
  asleep_ = aimed_ = false;
  on_libraries(host);
  return Action::notify(
      "Another profiler has started, so Python breakpoints may miss this call.\n");
}

Action PythonControl::on_arrival(const Event& event, Host& host) {
  if (!walk_) return {};
  const Uninterrupted uninterrupted;
  NativeWalk& walk = *walk_;
  const Action action = walk.on_arrival(event.pc, event.sp, host);
  if (action.resume == Resume::kContinue) {
    why_not_landed_ = walk.why_not_landed();
    walk_.reset();
  }
  if (action.resume == Resume::kShow || action.resume == Resume::kNo) end_step();
  return action;
}

Action PythonControl::on_trap(Address pc, Host& host) {
  const Uninterrupted uninterrupted;
  // lldb does not say when it stops.
  if (step_.mode != StepMode::kNone && native_hits(host) != hits_at_step_) end_step();
  if (walk_ && walk_->stops_at(pc, host)) return {{StepEnded{}}};
  if (pc == notify_address_) return on_notified(host);
  if (injection_.try_finish(pc)) return on_injected(host);
  if (!injection_.is_at_point(pc))
    return pc == hook_watchpoints_.trap() ? on_hook_watchpoint(host) : Action();
  injection_.on_point(host, pc);
  return {};
}

Action PythonControl::on_notified(Host& host) {
  unanswered_ = true;
  const ProcessStacks stacks = selected_stack(host);
  Action action;
  if (!stacks.threads.empty() && stacks.threads[0].agent) {
    action = on_message(stacks, host);
    answer(stacks.threads[0], host);
  }
  unanswered_ = false;
  return action;
}

Action PythonControl::on_injected(Host& host) {
  constexpr int kMostTries = 3;
  aimed_ = false;
  hook_watchpoints_.clear(host);
  if (delivered_ != version_ && ++failed_tries_ == kMostTries) {
    delivered_ = version_;
    failed_tries_ = 0;
    return {
        {HooksFailed{"its hooks failed to load. The program may be at its recursion limit, or have "
                     "an audit hook "
                     "that forbids `exec`. `py-break --enable` tries again."}}};
  }
  on_libraries(host);
  return {};
}

Action PythonControl::on_message(const ProcessStacks& stacks, Host& host) {
  const auto text_in = [&](std::string_view field) {
    return read_message(stacks.threads[0], field, host);
  };
  const std::string kind = text_in("kind");
  if (kind == "load" || kind == "check") return Action::notify(announcement(host));
  if (kind == "notice") return Action::notify(Style::plain(text_in("text")) + "\n");
  if (kind == "failed") return {{HooksFailed{text_in("text")}}};
  if (kind == "asleep" || kind == "awake") {
    hook_watchpoints_.clear(host);
    asleep_ = kind == "asleep" && delivered_ == version_ &&
              hook_watchpoints_.set(text_in("numbers"), host);
    ++version_;
    return {};
  }
  if (kind == "bound") {
    const std::string numbers = text_in("numbers");
    std::string_view rest = numbers;
    const auto next = [&] { return static_cast<int>(parse_unsigned(take_word(rest)).value_or(0)); };
    const int number = next();
    return Action::notify(on_bound(number, text_in("text"), next()));
  }
  Action action = on_line(text_in("numbers"), text_in("text"), host);
  if (action.stops()) action.place = innermost_line(stacks);
  return action;
}

std::string PythonControl::on_bound(int number, const std::string& file, int line) {
  const std::string place = fmt::format("{}:{}", file, line);
  const auto found = std::ranges::find(breakpoints_, number, &PythonBreakpoint::number);
  if (found == breakpoints_.end() || found->place == place) return "";
  if (line == 0) {
    found->impossible = true;
    return Style::plain(fmt::format(
               "Python breakpoint {} cannot be set: {} has no code at or after line {}.", number,
               file, found->line)) +
           "\n";
  }
  found->place = place;
  if (found->line == 0 || line == found->line) return "";
  return Style::plain(fmt::format("Python breakpoint {}: line {} has no code, so it is at {}.",
                                  number, found->line, place)) +
         "\n";
}

Action PythonControl::on_line(std::string_view numbers, const std::string& problem, Host& host) {
  Action action;
  for (const std::string_view word : split(numbers, ' ')) {
    if (word == "step" && step_.mode != StepMode::kNone) {
      action.reasons.emplace_back(StepEnded{});
      action.notices += walk_ ? walk_->why_not_landed() : why_not_landed_;
    }
    const auto found =
        std::ranges::find(breakpoints_, parse_signed(word).value_or(0), &PythonBreakpoint::number);
    if (found == breakpoints_.end() || !found->enabled) continue;
    ++found->hits;
    if (found->ignore > 0 && problem.empty()) {
      --found->ignore;
      continue;
    }
    action.reasons.emplace_back(
        PythonBreakpointHit{found->number, host.selected_thread(), problem});
    if (!found->temporary) continue;
    found->enabled = false;
    if (found->stands_for == 0) breakpoints_.erase(found);
    ++version_;
  }
  if (action.stops()) end_step();
  return action;
}

std::string PythonControl::on_exit() const {
  std::string report;
  for (const PythonBreakpoint& each : breakpoints_) {
    if (!each.enabled || each.impossible || !each.place.empty() || each.was_bound) continue;
    const std::string_view why = delivered_ == 0
                                     ? "no Python that pyext can read came to a safe point"
                                     : "no code of that file or name ran in this process";
    report += Style::plain(fmt::format("Python breakpoint {} ({}) never bound: {}.", each.number,
                                       each.location(), why)) +
              "\n";
  }
  return report;
}

void PythonControl::program_ended(Ending ending) {
  for (PythonBreakpoint& each : breakpoints_) {
    each.was_bound = ending == Ending::kExec && (each.was_bound || !each.place.empty());
    each.place.clear();
  }
  step_ = {};
  walk_.reset();
  hook_watchpoints_ = {};
  asleep_ = false;
  injection_ = {};
  notify_address_ = {};
  aimed_ = unanswered_ = false;
  delivered_ = 0;
  failed_tries_ = 0;
  version_ = breakpoints_.empty() ? 0 : 1;
}

}  // namespace pyext::control

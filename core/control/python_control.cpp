#include "control/python_control.h"

#include <algorithm>

#include "control/pending_call.h"
#include "control/raise_stop.h"
#include "control/stub.h"
#include "support/text.h"

namespace pyext::control {
namespace {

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

std::optional<StopPlace> innermost_line(const ProcessStacks& stacks) {
  const std::vector<Frame>& frames = stacks.threads.at(0).frames;
  const auto found = std::ranges::find_if(frames, is_python);
  if (found == frames.end()) return std::nullopt;
  return StopPlace{stacks, std::vector{static_cast<size_t>(found - frames.begin())}};
}

}  // namespace

std::string PythonControl::follow_debugger(Host& host) {
  const Uninterrupted uninterrupted;
  std::vector<Breakpoint> theirs = host.debugger().breakpoints();
  std::erase_if(theirs, [](const Breakpoint& each) {
    return each.bound || !TypedLocation::parse(each.location).is_python_line();
  });
  if (const std::string why = theirs.empty() ? "" : why_no_stub(host.architecture()); !why.empty())
    return host.colours().warning(why) + "\n";
  const std::string before = table_->settings();
  const std::string notice = table_->follow(theirs);
  return table_->settings() == before || host.is_core() ? notice : notice + changed(host);
}

// All but the step's.
std::string PythonControl::lasting_settings() const {
  return table_->settings() + evaluation_.settings() + (asleep_ ? "'asleep':True," : "");
}

// Returns whether the settings are new.
bool PythonControl::publish() {
  return channel_.publish(lasting_settings() + stepper_.settings());
}

std::string PythonControl::announcement(Host& host) {
  const std::optional<cpython::Version>& version = host.stop().installation().version;
  if (!table_->empty() && !table_->needs_hooks()) return "";
  if (!version || std::exchange(announced_, true)) return "";
  const bool is_new = version->minor >= 12;
  return fmt::format("pyext hooks into Python through {}, until the last {} is gone.{}\n",
                     is_new ? "sys.monitoring" : "sys.setprofile",
                     table_->raises().empty() ? "py-break" : "py-break or break-on-raise",
                     is_new ? "" : " Before 3.12 that can make calls ten times slower.");
}

// The agent reads the answer as the thread goes on.
void PythonControl::answer(const ThreadStack& thread, Host& host) {
  publish();
  if (!channel_.answer(thread, host) || channel_.state() == AgentChannel::State::kBehind) return;
  failed_injections_ = 0;
  delivered_ = lasting_settings();
  stepper_.on_delivered();
  injector_.withdraw();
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
  if (!python || injector_.is_under_way() || !all_stand_still(stacks)) return "";
  bool main_is_busy = false;
  bool others_are_busy = false;
  for (const ThreadStack& thread : stacks.threads) {
    const bool busy = thread.gil == GilUse::kWaits ||
                      (!thread.frames.empty() && thread.frames[0].site->glue == kInterpreterGlue);
    if (thread.tid == stacks.pid) main_is_busy = busy || thread.gil == GilUse::kHolds;
    if (thread.tid != stacks.pid) others_are_busy = others_are_busy || busy;
  }
  if (main_is_busy || pending_call_waits_for_free(*python)) injector_.queue_call(host);
  if (main_is_busy || !others_are_busy || python->layout.minor >= 12) return "";
  return "If all threads but the main one loop and call nothing, this waits for that one to run.\n";
}

std::string PythonControl::changed(Host& host) {
  asleep_ = false;
  publish();
  must_inject_ = true;
  if (host.has_process()) update_native_errors(host);
  if (!host.has_process() || channel_.state() != AgentChannel::State::kBehind) return "";
  const cpython::Installation& installation = host.stop().installation();
  if (!installation.problem.empty() && !installation.version) return "";  // It has yet to start.
  channel_.find_notify_address(host.stop().process());
  if (is_at_message(host) && answer_any(selected_stack(host), host)) return "";
  on_libraries(host);
  // A step concerns one thread, and so needs no pending call if that thread will come by.
  if (stepper_.is_under_way() && injector_.awaits(host.selected_thread())) return "";
  const ProcessStacks stacks = all_stacks(host);
  return answer_any(stacks, host) ? "" : interrupt_loops(stacks, host);
}

std::string PythonControl::catch_up(Host& host) {
  const bool has_news = is_active() || channel_.state() != AgentChannel::State::kUnused;
  return has_news && publish() ? changed(host) : "";
}

// If the step is all the news, it concerns no other thread. Returns whether this has seen to it.
bool PythonControl::prepare_step_alone(const ThreadStack& thread, Host& host) {
  if (thread.agent || asleep_ || injector_.is_under_way() || !channel_.has_delivered() ||
      delivered_ != lasting_settings() || stepper_.settings().empty())
    return false;
  if (stepper_.is_with_agent()) {
    injector_.withdraw();
  } else if (!injector_.aim_at_thread(thread, host)) {
    return false;
  }
  publish();
  must_inject_ = false;
  return true;
}

std::string PythonControl::step(StepKind kind, const ThreadStack& thread, size_t position,
                                Host& host) {
  evaluation_.require_finished();
  try {
    stepper_.begin(kind, thread, position, host);
    return prepare_step_alone(thread, host) ? "" : changed(host);
  } catch (const std::exception&) {
    end_step();
    throw;
  }
}

void PythonControl::evaluate(const Evaluation::Request& request, const ThreadStack& thread,
                             size_t position, Host& host) {
  evaluation_.begin(request, thread, position, host);
  try {
    answer(thread, host);
  } catch (const std::exception&) {
    evaluation_.withdraw();
    publish();
    throw;
  }
}

// The stub has the first claim to the libraries' padding.
void PythonControl::update_native_errors(Host& host) {
  native_errors_.update(table_->raises().wants_native_frames() && channel_.has_delivered(), host);
}

void PythonControl::on_libraries(Host& host) {
  update_native_errors(host);
  stepper_.on_libraries(host.stop().process().libraries());
  channel_.find_notify_address(host.stop().process());
  if (publish()) must_inject_ = true;
  if (!must_inject_ || !channel_.notify_address() || injector_.is_under_way() ||
      channel_.state() != AgentChannel::State::kBehind)
    return;
  injector_.aim(host);
  must_inject_ = injector_.state() == Injector::State::kIdle;
}

void PythonControl::add_traps(std::vector<Address>& out) const {
  if (channel_.notify_address() && (is_active() || injector_.is_under_way()))
    out.push_back(channel_.notify_address());
  if (hook_watchpoints_.trap()) out.push_back(hook_watchpoints_.trap());
  stepper_.add_traps(out);
  native_errors_.add_traps(out);
  injector_.add_traps(out);
}

bool PythonControl::is_at_message(Host& host) const {
  const Registers thread = host.stop().process().target().registers(host.selected_thread());
  return thread.pc() == channel_.notify_address();
}

Address PythonControl::frame_of_line(Host& host) const {
  // The user may have stepped some instructions into that function.
  constexpr int64_t kLongestFunction = 256;
  if (!channel_.notify_address() || !host.has_process()) return {};
  const Address pc = host.stop().process().target().registers(host.selected_thread()).pc();
  if (pc < channel_.notify_address() || pc - channel_.notify_address() > kLongestFunction)
    return {};
  const ProcessStacks stacks = selected_stack(host);
  if (stacks.threads.empty() || !stacks.threads[0].agent) return {};
  const std::vector<Frame>& frames = stacks.threads[0].frames;
  const auto found =
      std::ranges::find_if(frames, [](const Frame& each) { return is_python(each) && each.sp; });
  return found == frames.end() ? Address() : found->sp;
}

bool PythonControl::made_last_stop(Host& host) const {
  return last_stop_ && host.has_process() &&
         host.stop().process().target().registers(host.selected_thread()).pc() == last_stop_;
}

// The agent hears of that when it next calls.
void PythonControl::end_step() {
  if (!stepper_.is_under_way()) return;
  stepper_.end();
  publish();
}

void PythonControl::on_stopped(Host& host) {
  end_step();
  if (!std::exchange(unanswered_, false)) return;
  const Uninterrupted uninterrupted;
  answer_any(selected_stack(host), host);
}

bool PythonControl::on_leaving(Host& host) {
  if (!wake_function() || !host.has_process()) return false;
  const std::optional<cpython::Python>& python = host.stop().installation().python;
  return python && pending_call_waits_for_free(*python) && all_stand_still(all_stacks(host)) &&
         injector_.queue_call(host);
}

Action PythonControl::on_hook_watchpoint(Host& host) {
  const Uninterrupted uninterrupted;
  if (!hook_watchpoints_.are_set() || injector_.is_under_way() || hook_watchpoints_.wake(host) ||
      !asleep_)
    return {};
  // The agent is still taking its hooks off, and looks again when it has.
  for (const ThreadStack& thread : all_stacks(host).threads) {
    if (thread.agent || std::ranges::any_of(thread.frames, [](const Frame& each) {
          return each.site->file == kAgentFile;
        }))
      return {};
  }
  asleep_ = false;
  on_libraries(host);
  return Action::notify(
      "Another profiler has started, so Python breakpoints may miss this call.\n");
}

void PythonControl::before_trap(Address pc, Host& host) {
  evaluation_.on_trap(host);
  native_errors_.on_trap(pc, host);
}

Action PythonControl::on_trap(Address pc, Host& host) {
  const Uninterrupted uninterrupted;
  Action action = dispatch_trap(pc, host);
  if (action.stops()) last_stop_ = pc;
  if (const std::string warning = native_errors_.take_warning(); !warning.empty())
    action.notices += host.colours().warning(warning) + "\n";
  return action;
}

Action PythonControl::dispatch_trap(Address pc, Host& host) {
  if (Action action = stepper_.on_trap(pc, host); action.stops()) {
    end_step();
    return action;
  }
  if (pc == channel_.notify_address()) return on_notified(host);
  if (injector_.try_finish(pc)) return on_injected(host);
  if (!injector_.is_at_point(pc))
    return pc == hook_watchpoints_.trap() ? on_hook_watchpoint(host) : Action();
  injector_.on_point(host, pc);
  return {};
}

Action PythonControl::on_notified(Host& host) {
  unanswered_ = true;
  const ProcessStacks stacks = selected_stack(host);
  Action action;
  if (!stacks.threads.empty() && stacks.threads[0].agent) {
    if (const auto message = AgentChannel::read(stacks.threads[0], host))
      action = on_message(*message, stacks, host);
    answer(stacks.threads[0], host);
  }
  unanswered_ = false;
  return action;
}

Action PythonControl::on_injected(Host& host) {
  constexpr int kMostTries = 3;
  must_inject_ = true;
  hook_watchpoints_.clear(host);
  if (channel_.state() == AgentChannel::State::kBehind && ++failed_injections_ == kMostTries) {
    end_step();
    channel_.give_up();
    failed_injections_ = 0;
    return {
        {HooksFailed{"its hooks failed to load. The program may be at its recursion limit, or have "
                     "an audit hook that forbids `exec`. `py-break --enable` tries again."}}};
  }
  on_libraries(host);
  return {};
}

Action PythonControl::on_message(const Message& message, const ProcessStacks& stacks, Host& host) {
  const std::string& kind = message.kind;
  if (kind == "load" || kind == "check") return Action::notify(announcement(host));
  if (kind == "busy") {
    if (channel_.state() == AgentChannel::State::kCurrent) injector_.forget_other_threads();
    return {};
  }
  if (kind == "notice") return Action::notify(Style::plain(message.text) + "\n");
  if (kind == "failed") return {{HooksFailed{message.text}}};
  if (kind == "call") {
    stepper_.on_call(message, stacks.threads[0], host);
    return {};
  }
  if (kind == "asleep" || kind == "awake") {
    hook_watchpoints_.clear(host);
    asleep_ = kind == "asleep" && channel_.state() == AgentChannel::State::kCurrent &&
              hook_watchpoints_.set(message.numbers, host);
    channel_.repeat();
    return {};
  }
  if (kind == "bound" || kind == "log") {
    std::string_view rest = message.numbers;
    const auto next = [&] { return static_cast<int>(parse_unsigned(take_word(rest)).value_or(0)); };
    const int number = next();
    return Action::notify(kind == "log" ? table_->on_log(number, next() != 0, message.text)
                                        : table_->on_bound(number, message.text, next()));
  }
  if (kind == "value") return evaluation_.on_value(message);
  if (kind == "raise" || kind == "watch" || kind == "remark") {
    Action action = kind == "raise" ? on_raise(message, table_->raises(), native_errors_, host)
                                    : table_->agent_watches().on_message(message, host);
    if (action.stops()) end_step();
    return action;
  }
  Action action = on_line(message, host);
  if (action.stops()) action.place = innermost_line(stacks);
  return action;
}

// The message has the numbers of the breakpoints and the step, and the error of a condition.
Action PythonControl::on_line(const Message& message, Host& host) {
  Action action;
  for (const std::string_view word : split(message.numbers, ' ')) {
    if (stepper_.is_named(word)) {
      action.reasons.emplace_back(StepEnded{});
      action.notices += stepper_.why_not_landed();
    }
    const auto number = static_cast<int>(parse_signed(word).value_or(0));
    if (table_->on_hit(number, !message.text.empty()))
      action.reasons.emplace_back(
          PythonBreakpointHit{number, host.selected_thread(), message.text});
  }
  if (action.stops()) end_step();
  return action;
}

std::string PythonControl::on_exit() const {
  return table_->never_bound(channel_.has_delivered()
                                 ? "no code of that file or name ran in this process"
                                 : "no Python that pyext can read came to a safe point");
}

void PythonControl::program_ended(Ending ending) {
  if (!is_child_) table_->program_ended(ending == Ending::kExec);
  const bool announced = announced_;
  *this = PythonControl(table_, is_child_);
  announced_ = announced;
}

}  // namespace pyext::control

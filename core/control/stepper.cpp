#include "control/stepper.h"

#include <algorithm>

#include "support/text.h"

namespace pyext::control {
namespace {

bool is_plumbing(const Frame& frame) {
  return !is_python(frame) &&
         (frame.site->glue == kInterpreterGlue || frame.site->glue == kRuntimeGlue);
}

// Its native callers are returned to at each `await`, but a step stays with it.
bool is_coroutine(const Frame& frame, Stop& stop) {
  constexpr int kCoroutineFlags = 0x80 | 0x200;  // The second is an asynchronous generator.
  const cpython::Python& python = stop.values().types().python();
  return (python.read(frame.python->code->address, python.layout.code.flags) & kCoroutineFlags) !=
         0;
}

// For the agent: which installed Python code is the user's.
std::string python_rules() {
  std::string rules;
  const auto add = [&](const std::vector<WrapperRule>& some, std::string_view is_users) {
    for (const WrapperRule& rule : some) {
      std::string functions;
      for (const std::string_view name : rule.functions) functions += fmt::format("'{}',", name);
      for (const std::string_view file : rule.files)
        rules += fmt::format("('{}',({}),{}),", file, functions, is_users);
    }
  };
  add(from_step_rules(&StepRules::python_stops), "True");
  add(from_step_rules(&StepRules::python_glue), "False");
  add(from_all_packs(&Knowledge::wrappers), "False");
  return fmt::format("'rules':[{}],", rules);
}

std::string stack_types() {
  std::string types;
  for (const auto& [module, name, frame] : from_step_rules(&StepRules::stack_types))
    types += fmt::format("('{}','{}','{}'),", module, name, frame);
  return types.empty() ? "" : fmt::format("'stacks':[{}],", types);
}

Reach reach_of(StepKind kind) {
  if (kind == StepKind::kNext) return Reach::kOver;
  return kind == StepKind::kFinish ? Reach::kOut : Reach::kInto;
}

// Where a step begins, in a thread's frames.
struct StepOrigin {
  size_t position = 0;
  std::optional<size_t> python;  // the first Python frame from there outward
  bool is_native = false;
};

StepOrigin find_origin(StepKind kind, const ThreadStack& thread, size_t position, Host& host) {
  const auto first = thread.frames.begin() + static_cast<ptrdiff_t>(position);
  const auto python = std::find_if(first, thread.frames.end(), is_python);
  if (python == thread.frames.end()) return {position, std::nullopt, true};
  StepOrigin origin{position, python - thread.frames.begin(),
                    !std::all_of(first, python, is_plumbing)};
  // py-finish and its like get the Python frame, even if a native one is selected.
  if (!crosses_languages(kind))
    origin.is_native = !thread.agent && std::none_of(thread.frames.begin(), python, is_python) &&
                       python->sp > host.debugger().selected_frame();
  return origin;
}

// The agent's name for the place at which the first Python frame stops.
std::string_view python_goal(StepKind kind, const ThreadStack& thread, const StepOrigin& origin) {
  if (kind != StepKind::kFinish && kind != StepKind::kPythonFinish)
    return origin.is_native && crosses_languages(kind) ? "instruction" : "line";
  // Within a call such as time.sleep, a finish stops as soon as that has returned.
  const bool in_call = !thread.agent && origin.python &&
                       thread.frames[origin.position].sp < thread.frames[*origin.python].sp;
  return origin.is_native || in_call ? "instruction" : "return";
}

std::optional<PythonHalf> python_half_of(StepKind kind, const ThreadStack& thread,
                                         const StepOrigin& origin) {
  const bool into = kind == StepKind::kStep || kind == StepKind::kPythonStep;
  if (!origin.python && !(into && thread.pthread)) return std::nullopt;
  const auto callers = origin.python ? std::span(thread.frames).subspan(*origin.python + 1)
                                     : std::span<const Frame>();
  const bool skips_glue = crosses_languages(kind) || kind == StepKind::kIntoNative;
  return PythonHalf{thread.pthread, static_cast<size_t>(std::ranges::count_if(callers, is_python)),
                    python_goal(kind, thread, origin), into,
                    (skips_glue ? python_rules() : "") + stack_types()};
}

std::pair<Address, Address> pc_and_sp(const ThreadStack& thread) {
  return {thread.registers.pc(), thread.registers.sp()};
}

}  // namespace

void Stepper::begin(StepKind kind, const ThreadStack& thread, size_t position, Host& host) {
  if (kind == StepKind::kIntoNative && !thread.agent)
    throw Error(
        "step-native starts from a Python line. Get to one with py-finish, py-next or py-break.");
  if (thread.frames.empty()) throw Error("this thread's stack cannot be read.");
  end();
  serial_ = ++last_serial_;
  kind_ = kind;
  const StepOrigin origin =
      find_origin(kind, thread, kind == StepKind::kIntoNative ? 0 : position, host);
  is_under_way_ = true;
  python_half_ = python_half_of(kind, thread, origin);
  if (enters_libraries_ && python_half_) python_half_->rules += "'libraries':True,";
  take_over(thread, origin.python ? &thread.frames[*origin.python] : nullptr);
  if (!crosses_languages(kind) && kind != StepKind::kIntoNative) return;

  if (kind == StepKind::kIntoNative || (kind == StepKind::kStep && !origin.is_native))
    calls_ = call_settings(host.stop());
  native_half_ = std::make_unique<NativeStep>(reach_of(kind), thread.tid, *history_);
  if (kind != StepKind::kIntoNative)
    begin_native_half(thread, origin.is_native ? position : origin.python.value_or(0), host);
  std::vector<Address> traps;
  add_traps(traps);
  if (traps.empty() && !python_half_)
    throw Error(
        "this thread has no Python frames and none of your source lines, so a step would never "
        "end. Use the debugger's own `finish`, or select another thread.");
}

// `python` is the frame that the Python half is about.
void Stepper::take_over(const ThreadStack& thread, const Frame* python) {
  if (held_ && std::exchange(held_->pc_and_sp, std::nullopt) != pc_and_sp(thread)) held_.reset();
  // The agent takes a file such as <string> for the user's only if the step begins in it.
  if (!held_ || thread.agent || !python || python->site->file.starts_with('<')) return;
  PythonHalf half = held_->half;
  if (half.until == "return" && half.depth > 0) {  // A finish has gone on to the caller by now.
    half.until = "instruction";
    --half.depth;
  }
  if (half.until == "instruction" && half == python_half_) serial_ = held_->serial;
}

void Stepper::on_delivered() {
  held_ = python_half_ ? std::optional(Held{serial_, *python_half_}) : std::nullopt;
}

// `thread` has no source lines, and so no frames for inlined calls.
void Stepper::begin_native_half(const ThreadStack& thread, size_t position, Host& host) {
  const Frame& chosen = thread.frames.at(position);
  const ProcessStacks stacks = host.stop().read_stacks({thread.tid, Detail::kShownFrames, false});
  const std::vector<Frame>& all = stacks.threads.at(0).frames;
  const auto first = std::ranges::find_if(all, [&](const Frame& each) {
    if (!chosen.python || !each.python)
      return !chosen.python && !each.python && each.sp == chosen.sp;
    return each.python->address == chosen.python->address;
  });
  if (first == all.end()) return;
  CodeMap code(host);
  if (!chosen.python) {
    native_half_->begin_in_native({first, all.end()}, first->sp == thread.registers.sp(), host,
                                  code);
  } else if (!is_coroutine(chosen, host.stop())) {
    native_half_->begin_in_python({first, all.end()}, code);
  }
}

void Stepper::end() {
  is_under_way_ = false;
  python_half_.reset();
  calls_.clear();
  saw_native_call_ = false;
  native_half_.reset();
}

std::string Stepper::settings() const {
  if (!python_half_) return "";
  const auto& [thread, depth, until, into, rules] = *python_half_;
  return fmt::format("'step':{{'serial':{},'thread':{},'depth':{},'until':'{}','into':{},{}{}}},",
                     serial_, thread.value(), depth, until, into ? "True" : "False", rules,
                     calls_.empty() ? "" : "'calls':" + calls_);
}

bool Stepper::is_named(std::string_view word) const {
  return is_under_way_ && word == fmt::format("step{}", serial_);
}

std::string Stepper::why_not_landed() const {
  if (kind_ != StepKind::kIntoNative) return "";
  return saw_native_call_ ? "The line reached no native function that pyext can stop in.\n"
                          : "The line called no native code but Python's own.\n";
}

void Stepper::add_traps(std::vector<Address>& out) const {
  if (native_half_) native_half_->add_traps(out);
}

void Stepper::on_libraries(Libraries& libraries) {
  if (native_half_) native_half_->forget_unloaded(libraries);
}

Action Stepper::on_trap(Address pc, Host& host) {
  Action action = native_half_ ? native_half_->on_trap(pc, host) : Action();
  if (held_ && action.place) held_->pc_and_sp = pc_and_sp(action.place->stacks.threads.at(0));
  return action;
}

// The numbers are the step, whether the user's code calls, and the operands. Each line of the text
// has the position of an operand and what is done with it. With no text, libraries may have loaded.
void Stepper::on_call(const Message& message, const ThreadStack& thread, Host& host) {
  std::string_view numbers = message.numbers;
  if (!is_named(take_word(numbers)) || !native_half_) return;
  if (message.text.empty()) {
    calls_ = call_settings(host.stop());
    return;
  }
  CallResolver::Caller caller{thread, {}, take_word(numbers) == "1"};
  while (const auto address = parse_unsigned(take_word(numbers)))
    caller.operands.emplace_back(Address(*address));
  CodeMap code(host);
  CallResolver resolver(host.stop(), code, caller);
  for (std::string_view line : split(message.text, '\n')) {
    const uint64_t position = parse_unsigned(take_word(line)).value_or(UINT64_MAX);
    if (position >= caller.operands.size()) continue;
    resolver.resolve(caller.operands[position], trim(line));
    saw_native_call_ = saw_native_call_ || trim(line) == "call";
  }
  native_half_->add(resolver);
}

}  // namespace pyext::control

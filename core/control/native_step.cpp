#include "control/native_step.h"

#include <algorithm>

#include "support/log.h"

namespace pyext::control {
namespace {

// Those after the first one and the calls that are inlined with it.
std::span<const Frame> callers_of(std::span<const Frame> frames) {
  return {std::ranges::find_if(frames, [&](const Frame& each) { return each.sp != frames[0].sp; }),
          frames.end()};
}

Address caller_sp_of(std::span<const Frame> frames) {
  const std::span<const Frame> callers = callers_of(frames);
  return callers.empty() ? Address() : callers[0].sp;
}

Landing landing_of(std::span<const Frame> frames, CodeMap& code) {
  const CodeMap::Function* function = code.function_at(frames[0].pc);
  return {function ? function->range.start : Address(), caller_sp_of(frames)};
}

}  // namespace

void NativeStep::begin_in_python(std::span<const Frame> frames, CodeMap& code) {
  caller_sp_ = frames[0].sp;
  aim_at_caller(frames.subspan(1), false, code);
  if (!return_) return;
  return_->finishes_line = false;
  aim_at_handlers(code);
}

void NativeStep::begin_in_native(std::span<const Frame> frames, bool is_innermost, Host& host,
                                 CodeMap& code) {
  const Address pc = frames[0].pc;
  caller_sp_ = caller_sp_of(frames);
  from_ = code.position(is_innermost ? pc : pc - 1);
  if (is_innermost && pc == history_.pc && from_.size() > history_.depth)
    from_.resize(history_.depth);
  goals_ = {};
  const CodeMap::Function* function = code.function_at(pc);
  const bool has_lines = function && code.has_lines(*function);
  aim_at_caller(callers_of(frames), history_.landings.contains(landing_of(frames, code)), code);
  if (has_lines || return_) aim_at_handlers(code);
  if (!has_lines || (reach_ == Reach::kOut && from_.size() < 2)) return;
  search_from(pc, host, code);
  // Glue such as std::sort calls the same function again before it returns.
  if (reach_ == Reach::kInto && !from_.empty())
    search_calls(code, {&function->range.start, 1}, goals_);
}

// The debugger passes a breakpoint at which the thread already stands.
void NativeStep::search_from(Address pc, Host& host, CodeMap& code) {
  search_line(code, pc, from_, reach_, goals_);
  if (goals_.gates.contains(pc) && host.stop().process().target().registers(tid_).pc() == pc)
    pass_gate(pc, host, code);
}

void NativeStep::pass_gate(Address pc, Host& host, CodeMap& code) {
  const Flow flow = code.flow_at(pc, host.stop().process().target().registers(tid_));
  if (flow.kind == Flow::Kind::kCall || code.function_starting_at(flow.target)) {
    goals_.gates.erase(pc);  // or a loop would stop here each time round
    if (reach_ == Reach::kInto) search_calls(code, {&flow.target, 1}, goals_);
  } else if (flow.target) {
    search_line(code, flow.target, from_, reach_, goals_);
  }
}

// A name alone does not tell the user's function from a library's, so it counts only for a finish
// that goes straight there, and not from a function that a step has reached through glue.
bool NativeStep::is_destination(std::span<const Frame> frames, bool after_glue,
                                CodeMap& code) const {
  const Site& site = *frames[0].site;
  if (!site.file.empty()) return code.is_users(site);
  if (history_.landings.contains(landing_of(frames, code))) return true;
  return reach_ == Reach::kOut && !after_glue && !site.function.empty() && code.is_users(site);
}

// If one of the user's Python frames comes before that caller, the agent ends the step there.
void NativeStep::aim_at_caller(std::span<const Frame> frames, bool after_glue, CodeMap& code) {
  return_.reset();
  bool crosses_python = false;
  for (; !frames.empty(); frames = frames.subspan(1)) {
    if (is_python(frames[0])) {
      after_glue = crosses_python = true;
    } else if (!frames[0].guessed && is_destination(frames, after_glue, code)) {
      const bool has_line = !frames[0].site->file.empty();
      return_ = {frames[0].pc, frames[0].sp, has_line && reach_ != Reach::kOut && !crosses_python};
      return;
    }
  }
}

void NativeStep::aim_at_handlers(CodeMap& code) {
  for (Library& library : code.process().libraries().all()) {
    const bool is_runtime =
        library.name().starts_with("libstdc++") || library.name().starts_with("libc++");
    if (const auto found = is_runtime ? library.find_exported("__cxa_begin_catch") : std::nullopt)
      handlers_.insert(*found);
  }
}

// An exception skips the other breakpoints. If the user's own code catches it, the step goes on
// there.
void NativeStep::on_catch(std::span<const Frame> frames, CodeMap& code) {
  const std::span<const Frame> catcher = callers_of(frames);
  if (catcher.empty() || code.position(catcher[0].pc).empty()) return;
  const Address sp = caller_sp_of(catcher);
  if (sp > caller_sp_ || (sp == caller_sp_ && reach_ != Reach::kOut))
    return_ = {catcher[0].pc, catcher[0].sp, false};
}

void NativeStep::add(const CallResolver& resolver) {
  calls_.insert(resolver.entries().begin(), resolver.entries().end());
  callbacks_.insert(resolver.callbacks().begin(), resolver.callbacks().end());
}

void NativeStep::add_traps(std::vector<Address>& out) const {
  for (const auto* some : {&goals_.lines, &goals_.entries, &goals_.gates, &calls_, &handlers_})
    out.insert(out.end(), some->begin(), some->end());
  for (const auto& [address, callback] : callbacks_) out.push_back(address);
  if (return_) out.push_back(return_->pc);
}

void NativeStep::forget_unloaded(Libraries& libraries) {
  const auto is_gone = [&](Address address) { return libraries.at(address) == nullptr; };
  for (auto* some : {&goals_.lines, &goals_.entries, &goals_.gates, &calls_, &handlers_})
    std::erase_if(*some, is_gone);
  std::erase_if(callbacks_, [&](const auto& each) { return is_gone(each.first); });
}

Action NativeStep::on_trap(Address pc, Host& host) {
  std::vector<Address> traps;
  add_traps(traps);
  if (std::ranges::count(traps, pc) == 0 || host.selected_thread() != tid_) return {};
  CodeMap code(host);
  if (goals_.gates.contains(pc) && std::ranges::count(traps, pc) == 1) {  // That needs no stack.
    pass_gate(pc, host, code);
    return {};
  }
  ProcessStacks stacks = host.stop().read_stacks({tid_, Detail::kShownFrames, false});
  const ThreadStack& thread = stacks.threads.at(0);
  const std::span<const Frame> frames = thread.frames;

  if (const auto callback = callbacks_.find(pc); callback != callbacks_.end()) {
    CallResolver resolver(host.stop(), code, {thread});
    try {
      callback->second(resolver, thread.registers);
    } catch (const ReadError& error) {
      log::failure("find the functions behind a call", error);
    }
    add(resolver);
  }
  if (calls_.contains(pc)) history_.landings.insert(landing_of(frames, code));
  if (calls_.contains(pc) || goals_.entries.contains(pc))
    return stop(std::move(stacks), pc, false, code);

  if (return_ && pc == return_->pc && thread.registers.sp() >= return_->sp) {
    if (!return_->finishes_line) return stop(std::move(stacks), pc, false, code);
    begin_in_native(frames, false, host, code);
  }
  if (goals_.lines.contains(pc) && caller_sp_of(frames) >= caller_sp_)
    return stop(std::move(stacks), pc, true, code);
  if (goals_.gates.contains(pc)) pass_gate(pc, host, code);
  if (handlers_.contains(pc)) on_catch(frames, code);
  return {};
}

Action NativeStep::stop(ProcessStacks stacks, Address pc, bool in_stepped_frame, CodeMap& code) {
  Position here = code.position(pc);
  // A step over a line does not enter the call that is inlined at the start of the next one.
  if (in_stepped_frame && reach_ != Reach::kInto && here.size() > from_.size() && !from_.empty())
    here.resize(from_.size());
  history_.pc = pc;
  history_.depth = here.size();

  std::vector<Frame>& frames = stacks.threads.at(0).frames;
  const auto inlined = std::span(frames).first(frames.size() - callers_of(frames).size());
  auto shown = std::ranges::find_if(inlined, [&](const Frame& each) {
    return here.empty() ? !each.folded : each.site->function == here.back().function;
  });
  if (shown == inlined.end()) shown = inlined.begin();
  Site site = *shown->site;
  site.source = code.source_of(site);
  shown->site = std::make_shared<const Site>(std::move(site));
  const auto position = static_cast<size_t>(shown - inlined.begin());
  return {{StepEnded{}}, StopPlace{std::move(stacks), std::vector{position}}};
}

}  // namespace pyext::control

#include "control/injector.h"

#include <algorithm>

#include "control/agent_channel.h"
#include "control/pending_call.h"
#include "inspect/cpython/interpreters.h"
#include "support/text.h"

namespace pyext::control {
namespace {

bool has_started(Host& host) {
  const std::optional<cpython::Python>& python = host.stop().installation().python;
  return python && cpython::read_runtime(*python).phase == cpython::Phase::kRunning;
}

// In a tail-calling build, the function of the interpreter loop only calls the first handler.
bool is_tail_calling(const cpython::Installation& installation) {
  constexpr int kFirstRelease = 14;
  if (!installation.version || installation.version->minor < kFirstRelease) return false;
  constexpr uint64_t kSmallestWholeLoop = 8 << 10;
  const auto loop = installation.library->binary()->find_exported("_PyEval_EvalFrameDefault");
  return loop && loop->size < kSmallestWholeLoop;
}

// The agent belongs in the main interpreter.
bool runs_subinterpreter(Host& host) {
  if (cpython::read_runtime(host.stop().values().types().python()).interpreters.size() < 2)
    return false;
  const ProcessStacks stacks =
      host.stop().read_stacks({host.selected_thread(), Detail::kNames, false});
  const std::vector<Frame>& frames = stacks.threads.at(0).frames;
  const auto python = std::ranges::find_if(frames, is_python);
  return python != frames.end() && python->site->interpreter != 0;
}

}  // namespace

// A return is a safe point if the call was one that may run any code. A call within the interpreter
// is not, as the loop may be half way through anything around it.
const Frame* safe_return(const ThreadStack& thread, std::string_view interpreter,
                         bool chains_handlers) {
  const auto first = thread.frames.begin();
  const auto python = std::ranges::find_if(thread.frames, is_python);
  if (python == thread.frames.end() || !python->sp || python->sp == thread.registers.sp())
    return nullptr;
  // The frame that runs the instruction which made the call.
  auto runner = python;
  if (chains_handlers) {
    while (runner != first && runner->sp == python->sp) --runner;
    if (runner->site->module != interpreter || runner->sp == thread.registers.sp()) return nullptr;
  }
  const auto callees =
      std::ranges::subrange(first, std::ranges::find(first, runner, runner->sp, &Frame::sp));
  const auto is_not_runtime = [](const Frame& frame) { return frame.site->glue != kRuntimeGlue; };
  if (std::ranges::any_of(callees, [&](const Frame& frame) {
        return is_not_runtime(frame) && frame.site->module != interpreter;
      }))
    return &*runner;

  // A call that has released the GIL and blocks, as time.sleep does, also lets any code run.
  if (thread.gil == GilUse::kHolds || is_not_runtime(*first)) return nullptr;
  // The exception is the loop's own hand-over of the GIL: it restores its thread state only later.
  const auto caller = std::find_if(first, runner, is_not_runtime);
  const bool waits_on_lock = std::any_of(
      first, caller, [](const Frame& frame) { return contains(frame.site->function, "pthread_"); });
  const bool called_by_loop = std::all_of(caller, std::max(caller, callees.end()),
                                          [&](const Frame& f) { return f.sp == caller->sp; });
  if (waits_on_lock && called_by_loop) return nullptr;
  return &*runner;
}

void Injector::aim(Host& host) {
  withdraw();
  Library* interpreter = host.stop().installation().library;
  if (!interpreter) return;
  state_ = State::kAimed;
  entries_.insert(interpreter_function(*interpreter, "PyEval_EvalCode"));
  if (!has_started(host)) return;
  entries_.insert(interpreter_function(*interpreter, "_PyEval_EvalFrameDefault"));
  for (const ThreadStack& thread :
       host.stop().read_stacks({std::nullopt, Detail::kNames, false}).threads) {
    if (const Frame* frame =
            safe_return(thread, interpreter->path(), is_tail_calling(host.stop().installation())))
      returns_[thread.tid] = {frame->pc, frame->sp};
  }
}

bool Injector::aim_at_thread(const ThreadStack& thread, Host& host) {
  const cpython::Installation& installation = host.stop().installation();
  const auto python = std::ranges::find_if(thread.frames, is_python);
  if (python == thread.frames.end() || python->site->interpreter != 0 || !has_started(host))
    return false;
  Library& interpreter = *installation.library;
  const Frame* frame = safe_return(thread, interpreter.path(), is_tail_calling(installation));
  if (!frame) return false;
  withdraw();
  state_ = State::kAimed;
  returns_[thread.tid] = {frame->pc, frame->sp};
  // Without this, each call that a callback makes would stop at that return.
  entries_.insert(interpreter_function(interpreter, "_PyEval_EvalFrameDefault"));
  return true;
}

bool Injector::queue_call(Host& host) {
  if (!has_started(host)) return false;
  const Address function = stub(host).function();
  Transaction change = begin_change(host);
  const bool queued = queue_pending_call(host.stop().values().types().python(), function, change);
  change.commit();
  return queued;
}

// While one thread runs the stub, another one that returns must run it too, or it would pass its
// next lines before the hooks are in.
void Injector::withdraw() {
  entries_.clear();
  if (is_under_way()) return;
  returns_.clear();
  state_ = State::kIdle;
}

void Injector::add_traps(std::vector<Address>& out) const {
  out.insert(out.end(), entries_.begin(), entries_.end());
  for (const auto& [tid, back] : returns_) out.push_back(back.pc);
  if (stub_ && is_under_way()) out.push_back(stub_->done());
}

bool Injector::is_at_point(Address pc) const {
  return entries_.contains(pc) ||
         std::ranges::any_of(returns_, [&](const auto& each) { return each.second.pc == pc; });
}

void Injector::on_point(Host& host, Address pc) {
  Process& process = host.stop().process();
  const Address sp = process.target().registers(host.selected_thread()).sp();
  const auto own = returns_.find(host.selected_thread());
  const bool returns = own != returns_.end() && own->second.pc == pc && own->second.sp == sp;
  const bool enters = entries_.contains(pc);
  if ((!enters && !returns) || !has_started(host) || runs_subinterpreter(host)) return;

  // If the stub is the caller, the pending call has come first.
  const Stub& code = stub(host);
  if (!enters || !code.contains(process.memory().read<Address>(sp))) {
    Transaction change = begin_change(host);
    change.write(Stub::return_slot(sp), bytes_of(pc));
    change.perform([&] { host.debugger().set_pc(code.detour()); },
                   [&host, pc] { host.debugger().set_pc(pc); });
    change.commit();
  }
  state_ = State::kUnderWay;
  entries_.clear();
  // Each call that the agent makes would otherwise return to this thread's own breakpoint.
  if (own != returns_.end()) returns_.erase(own);
}

bool Injector::try_finish(Address pc) {
  if (!stub_ || pc != stub_->done()) return false;
  state_ = State::kIdle;
  withdraw();
  return true;
}

const Stub& Injector::stub(Host& host) {
  if (stub_ && !has_lost_stub(host)) return *stub_;
  Transaction change = begin_change(host);
  const Stub placed =
      Stub::place(host.stop().process(), host.stop().installation(), bootstrap_source(), change);
  change.commit();
  return stub_.emplace(placed);
}

}  // namespace pyext::control

#include "control/injection.h"

#include <algorithm>

#include "control/mailbox.h"
#include "control/pending_call.h"
#include "inspect/cpython/interpreters.h"
#include "support/text.h"

namespace pyext::control {
namespace {

bool has_started(Host& host) {
  const std::optional<cpython::Python>& python = host.stop().installation().python;
  return python && cpython::read_runtime(*python).phase == cpython::Phase::kRunning;
}

// The innermost Python frame of a thread, if the return of native code to that frame's interpreter
// loop is a safe point. It is if the call was one that may run any code. A call within the
// interpreter is not, as the loop may be half way through anything around it.
const Frame* safe_return(const ThreadStack& thread, Host& host) {
  const auto python = std::ranges::find_if(thread.frames, is_python);
  if (python == thread.frames.end() || !python->sp || python->sp == thread.registers.sp())
    return nullptr;
  const auto is_in_extension = [&](const Frame& frame) {
    return frame.site->glue != kRuntimeGlue &&
           host.stop().process().libraries().at(frame.pc) != host.stop().installation().library;
  };
  if (std::any_of(thread.frames.begin(), python, is_in_extension)) return &*python;

  // A call that has released the GIL and blocks, as time.sleep does, also lets any code run.
  if (thread.gil == GilUse::kHolds || thread.frames[0].site->glue != kRuntimeGlue) return nullptr;
  // The exception is the loop's own hand-over of the GIL: it restores its thread state only later.
  const auto caller = std::find_if(thread.frames.begin(), python,
                                   [](const Frame& f) { return f.site->glue != kRuntimeGlue; });
  const bool waits_on_lock = std::any_of(thread.frames.begin(), caller, [](const Frame& f) {
    return contains(f.site->function, "pthread_");
  });
  const bool called_by_loop =
      std::all_of(caller, python, [&](const Frame& f) { return f.sp == caller->sp; });
  return waits_on_lock && called_by_loop ? nullptr : &*python;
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

void Injection::aim_at_return(const ThreadStack& thread, Host& host) {
  const Frame* loop = safe_return(thread, host);
  if (!loop) return;
  entries_.clear();
  returns_ = {{loop->pc, loop->sp}};
}

void Injection::aim(Host& host) {
  withdraw();
  Library* interpreter = host.stop().installation().library;
  if (!interpreter) return;
  entries_.insert(interpreter_function(*interpreter, "PyEval_EvalCode"));
  if (!has_started(host)) return;
  entries_.insert(interpreter_function(*interpreter, "_PyEval_EvalFrameDefault"));
  for (const ThreadStack& thread :
       host.stop().read_stacks({std::nullopt, Detail::kNames, false}).threads) {
    if (const Frame* frame = safe_return(thread, host)) returns_.emplace(frame->pc, frame->sp);
  }
}

bool Injection::queue_call(Host& host) {
  if (!has_started(host)) return false;
  const Address function = stub(host).function();
  Transaction change = begin_change(host);
  const bool queued = queue_pending_call(host.stop().values().types().python(), function, change);
  change.commit();
  return queued;
}

// While one thread runs the stub, another one that returns must run it too, or it would pass its
// next lines before the hooks are in.
void Injection::withdraw() {
  entries_.clear();
  if (!under_way_) returns_.clear();
}

void Injection::add_traps(std::vector<Address>& out) const {
  out.insert(out.end(), entries_.begin(), entries_.end());
  for (const auto& [pc, sp] : returns_) out.push_back(pc);
  if (stub_ && under_way_) out.push_back(stub_->done());
}

void Injection::on_point(Host& host, Address pc) {
  Process& process = host.stop().process();
  const Address sp = process.target().registers(host.selected_thread()).sp();
  const auto [first, last] = returns_.equal_range(pc);
  const auto own_return = std::find_if(first, last, [&](const auto& r) { return r.second == sp; });
  const bool enters = entries_.contains(pc);
  if ((!enters && own_return == last) || !has_started(host) || runs_subinterpreter(host)) return;

  // If the stub is the caller, the pending call has come first.
  const Stub& code = stub(host);
  if (!enters || !code.contains(process.memory().read<Address>(sp))) {
    Transaction change = begin_change(host);
    change.write(Stub::return_slot(sp), bytes_of(pc));
    change.perform([&] { host.debugger().set_pc(code.detour()); },
                   [&host, pc] { host.debugger().set_pc(pc); });
    change.commit();
  }
  under_way_ = true;
  entries_.clear();
  if (own_return != last) returns_.erase(own_return);
}

bool Injection::try_finish(Address pc) {
  if (!stub_ || pc != stub_->done()) return false;
  under_way_ = false;
  withdraw();
  return true;
}

const Stub& Injection::stub(Host& host) {
  if (stub_ && !has_lost_stub(host)) return *stub_;
  Transaction change = begin_change(host);
  const Stub placed =
      Stub::place(host.stop().process(), host.stop().installation(), bootstrap_source(), change);
  change.commit();
  return stub_.emplace(placed);
}

}  // namespace pyext::control

#include "inspect/stack/capture.h"

#include <algorithm>
#include <array>
#include <map>

#include "inspect/cpython/collector.h"
#include "inspect/stack/thread_limit.h"
#include "inspect/stack/thread_match.h"
#include "support/best_effort.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

// What to capture.
struct Scope {
  std::optional<std::set<int>> threads;  // nothing for all
  std::optional<int> selected;
  bool has_suspended = true;
  bool has_names = true;   // that Python gives to threads; they are read for all at once
  bool is_sample = false;  // the threads will be captured again, from more registers
};

class Capturer {
 public:
  Capturer(Process& process, const cpython::Installation& installation,
           const Conventions& conventions, Scope scope)
      : process_(process),
        installation_(installation),
        conventions_(conventions),
        scope_(std::move(scope)),
        matcher_(process),
        unwinder_(process) {}

  // Most of a capture's time goes to what never changes: opening libraries, decoding their rules
  // and finding layouts. So that is done first on a few blocked threads, while the target runs.
  void rehearse() {
    constexpr size_t kThreads = 8;
    const std::vector<Thread> listed = process_.target().threads();
    Capture sample;
    for (size_t i = 0; i < listed.size(); i += 1 + (listed.size() / kThreads)) {
      try {
        const Registers registers = process_.target().registers(listed[i].tid);
        sample.threads.push_back({.thread = listed[i],
                                  .registers = registers,
                                  .native = unwinder_.unwind_sample(registers)});
      } catch (const Error& error) {
        log::trace("a running thread is not sampled before the pause: {}", error.what());
      }
    }
    run_inspectors(sample);
  }

  Capture run() {
    result_.notes = conventions_.notes;
    process_.memory().forget();
    process_.libraries().expect_more();
    add_native_stacks();
    if (installation_.python) add_python_stacks(*installation_.python);
    for (auto& [tid, thread] : threads_) result_.threads.push_back(std::move(thread));
    std::ranges::move(strays_, std::back_inserter(result_.threads));
    if (scope_.has_suspended) add_suspended_stacks();
    run_inspectors(result_);
    return std::move(result_);
  }

 private:
  void run_inspectors(Capture& capture) const {
    for (const auto& inspect : conventions_.inspectors)
      best_effort("annotate the stacks", capture.notes, [&] { inspect(capture); });
  }

  void add_suspended_stacks() {
    if (conventions_.suspended_stacks) result_.suspended = conventions_.suspended_stacks(result_);
    if (!conventions_.annotate_python) return;
    constexpr int kMostAlikeWithVariables = 3;
    const bool is_limited = conventions_.reads_variables && !conventions_.reads_variables_of_alike;
    std::map<std::vector<std::pair<const cpython::Code*, int>>, int> counts;
    size_t left_out = 0;
    for (SuspendedFrames& each : result_.suspended) {
      std::vector<std::pair<const cpython::Code*, int>> lines;
      for (size_t i = 0; is_limited && i < each.frames.size(); ++i)
        lines.emplace_back(each.frames[i].code.get(), each.frames[i].line);
      if (is_limited && ++counts[lines] > kMostAlikeWithVariables) {
        ++left_out;
      } else {
        each.notes = conventions_.annotate_python(each.frames, result_.notes);
      }
    }
    if (left_out == 0) return;
    result_.notes.push_back(
        fmt::format("Of the suspended stacks that stand at the same lines, only {} have their "
                    "variables. `py-tasks --locals` has those of the other {}.",
                    kMostAlikeWithVariables, with_commas(left_out)));
  }

  void add_native_stacks() {
    std::vector<Thread> listed = process_.target().threads();
    if (const auto& wanted = scope_.threads)
      std::erase_if(listed, [&](const Thread& thread) { return !wanted->contains(thread.tid); });
    complete_ = !scope_.threads && listed.size() <= kMaxThreads;
    if (listed.size() > kMaxThreads) {
      result_.notes.push_back(
          fmt::format("Only the first {} of {} threads are shown. The main thread counts as first, "
                      "and so does one that crashed, holds the GIL or is selected.",
                      with_commas(kMaxThreads), with_commas(listed.size())));
      apply_thread_limit(process_, installation_, scope_.selected, listed);
    }
    for (const Thread& thread : listed) {
      CapturedThread& captured = threads_[thread.tid];
      captured.thread = thread;
      captured.state_known = installation_.python || !installation_.library;
      try {
        const Registers registers = process_.target().registers(thread.tid);
        captured.registers = registers;
        captured.native =
            scope_.is_sample ? unwinder_.unwind_sample(registers) : unwinder_.unwind(registers);
        captured.pthread = process_.c_runtime().pthread(registers);
        note_futex(thread.tid, registers);
        if (scope_.is_sample && !captured.native.is_whole()) find_end_of_stack(captured);
      } catch (const Error& error) {
        captured.needs_all_registers = true;
        captured.native.why_cut = error.what();
      }
      matcher_.add(thread.tid, captured.registers);
    }
  }

  // Above a stack there is nearly always a gap, or the guard page of another stack.
  void find_end_of_stack(CapturedThread& thread) {
    constexpr uint64_t kMostPages = 64;
    const Address start = thread.native.frames.back().sp;
    const Address first_page = start - (start.value() % kPageBytes);
    std::array<std::byte, 1> byte{};
    for (uint64_t count = 0; count < kMostPages; ++count) {
      const Address end = first_page + (count * kPageBytes);
      if (process_.target().read(end, byte) != 0) continue;
      thread.not_unwound = {start, std::max(start, end)};
      return;
    }
    thread.needs_all_registers = true;
  }

  // A thread that is blocked in the C library still has the futex in its first argument register.
  void note_futex(int tid, const Registers& registers) {
    const Library* library = process_.libraries().at(registers.pc());
    const auto argument = registers.system_call_argument(0);
    if (library && library->is_c_runtime() && argument) futexes_.emplace(*argument, tid);
  }

  std::unordered_map<Address, std::string> thread_names(
      const cpython::Python& python, const cpython::Interpreter& interpreter) const {
    if (!scope_.has_names) return {};
    return cpython::read_thread_names(python, interpreter);
  }

  void add_python_stacks(const cpython::Python& python) {
    const cpython::Runtime runtime = cpython::read_runtime(python);
    result_.phase = runtime.phase;
    if (!runtime.why_cut.empty()) {
      result_.notes.push_back("Python's list of threads ends early: " + runtime.why_cut);
    }
    cpython::FrameReader reader(python);
    for (const cpython::Interpreter& interpreter : runtime.interpreters) {
      const cpython::Gil gil = interpreter.gil.value_or(cpython::Gil{});
      const auto names = thread_names(python, interpreter);
      for (const cpython::ThreadInfo& state : interpreter.threads) {
        CapturedThread* thread = add_state(reader, interpreter, state);
        if (!thread) continue;
        if (!thread->pthread) thread->pthread = state.pthread;
        // The main interpreter comes last, and its name for a thread stands.
        if (const auto name = names.find(state.pthread); name != names.end()) {
          thread->thread.name = name->second;
        }
        if (!interpreter.gil) thread->gil_known = false;
        if (gil.holder == state.address) thread->holds_gil = true;
        if (interpreter.collecting) look_for_collector(python, interpreter, *thread);
      }
      mark_waiters(gil.range);
    }
    if (runtime.why_cut.empty() && strays_.empty()) return;
    for (auto& [tid, thread] : threads_) thread.state_known = !thread.python.empty();
  }

  // Null if the state belongs to no thread that is shown.
  CapturedThread* add_state(cpython::FrameReader& reader, const cpython::Interpreter& interpreter,
                            const cpython::ThreadInfo& state) {
    const auto tid = matcher_.match(state);
    const bool main_interpreter = interpreter.id == 0;
    if (!tid && !complete_ && main_interpreter) return nullptr;
    PythonStack stack{interpreter.id, reader.read(state.address, native_state(tid))};
    stack.state = state.address;
    const std::vector<cpython::Frame>& frames = stack.chain.frames;

    // Up to 3.11 any thread may run a subinterpreter in the state of the thread that created it.
    CapturedThread* thread = tid ? &threads_.at(*tid) : nullptr;
    if (!main_interpreter && !frames.empty() && frames.front().marker) {
      CapturedThread* owner = owner_of(frames.front().marker);
      if (owner || (thread && thread->native.why_cut.empty())) thread = owner;
    }
    if (!thread) {
      if (frames.empty() || !complete_) return nullptr;
      thread = &strays_.emplace_back();
      thread->native.why_cut = "no thread of the process matches this Python thread state";
    }
    if (thread->native.lost_at && !scope_.is_sample) resume_after_gap(thread->native, frames);
    if (conventions_.annotate_python)
      stack.notes = conventions_.annotate_python(frames, result_.notes);
    thread->python.push_back(std::move(stack));
    return thread;
  }

  void resume_after_gap(NativeStack& native, const std::vector<cpython::Frame>& frames) {
    Library* library = installation_.library;
    const Binary* binary = library ? library->binary() : nullptr;
    const auto loop = binary ? binary->find_exported("_PyEval_EvalFrameDefault") : std::nullopt;
    if (!loop) return;
    std::vector<Address> markers;
    std::ranges::transform(frames, std::back_inserter(markers), &cpython::Frame::marker);
    const Address start = library->load_address(loop->value);
    unwinder_.resume(native, markers, {start, start + loop->size});
  }

  cpython::NativeState native_state(std::optional<int> tid) {
    if (!tid) return {};
    const CapturedThread& thread = threads_.at(*tid);
    const auto stopped_in_interpreter = [&](const NativeFrame& frame) {
      return frame.interrupted && process_.libraries().at(frame.pc) == installation_.library;
    };
    return {&thread.registers, &thread.native,
            std::ranges::any_of(thread.native.frames, stopped_in_interpreter)};
  }

  CapturedThread* owner_of(Address marker) {
    for (auto& [tid, thread] : threads_) {
      const auto owns = [&](const NativeFrame& frame) { return frame.owns(marker); };
      if (std::ranges::any_of(thread.native.frames, owns)) return &thread;
    }
    return nullptr;
  }

  void mark_waiters(AddressRange gil) {
    for (auto futex = futexes_.lower_bound(gil.start);
         futex != futexes_.end() && futex->first < gil.end; ++futex) {
      threads_.at(futex->second).blocked_on_gil = true;
    }
  }

  void look_for_collector(const cpython::Python& python, const cpython::Interpreter& interpreter,
                          CapturedThread& thread) {
    thread.in_collecting_interpreter = true;
    const auto began_it = [&](const cpython::Frame& frame) {
      return frame.address == interpreter.collecting_frame;
    };
    const auto holds_list = [&](const NativeFrame& frame) {
      return process_.libraries().at(frame.pc) == installation_.library &&
             cpython::holds_collector_list(python, {frame.sp, frame.end});
    };
    thread.runs_collector = thread.runs_collector ||
                            std::ranges::any_of(thread.python.back().chain.frames, began_it) ||
                            std::ranges::any_of(thread.native.frames, holds_list);
  }

  Process& process_;
  const cpython::Installation& installation_;
  const Conventions& conventions_;
  Scope scope_;
  bool complete_ = true;
  ThreadMatcher matcher_;
  Unwinder unwinder_;
  std::map<int, CapturedThread> threads_;
  std::vector<CapturedThread> strays_;
  std::multimap<Address, int> futexes_;
  Capture result_;
};

}  // namespace

Capture capture(Process& process, const cpython::Installation& installation,
                const Conventions& conventions, std::optional<int> only,
                std::optional<int> selected) {
  Scope scope{.selected = selected, .has_suspended = !only};
  if (only) scope.threads = std::set{*only};
  Capturer capturer(process, installation, conventions, std::move(scope));
  if (process.target().wants_rehearsal()) capturer.rehearse();
  Capture result;
  process.target().while_stopped([&] { result = capturer.run(); });
  return result;
}

Capture capture_running(Process& process, const cpython::Installation& installation,
                        const Conventions& conventions) {
  return Capturer(process, installation, conventions, {.is_sample = true}).run();
}

Capture capture_some(Process& process, const cpython::Installation& installation,
                     const Conventions& conventions, std::set<int> tids, bool with_names) {
  return Capturer(process, installation, conventions,
                  {.threads = std::move(tids), .has_names = with_names})
      .run();
}

void prepare_capture(Process& process, const cpython::Installation& installation,
                     const Conventions& conventions) {
  Capturer(process, installation, conventions, {}).rehearse();
}

}  // namespace pyext

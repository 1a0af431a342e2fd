#include "inspect/stack/workers.h"

#include <linux/futex.h>

#include <algorithm>
#include <set>

#include "support/text.h"

namespace pyext {
namespace {

// What a thread does in native code, within its innermost frame of the interpreter.
struct NativeWork {
  std::set<const Library*> libraries;  // without the C and C++ runtimes
  const Library* team_runtime = nullptr;
  AddressRange stack;
};

class WorkerLinker {
 public:
  WorkerLinker(Process& process, const Library* interpreter,
               std::span<const std::string_view> team_runtimes, Capture& capture)
      : process_(process),
        interpreter_(interpreter),
        team_runtimes_(team_runtimes),
        capture_(capture) {}

  void link() {
    for (const CapturedThread& thread : capture_.threads) {
      if (may_be_worker(thread) && !thread.delegated_call) continue;
      NativeWork work = work_of(thread);
      some_caller_is_unknown_ =
          some_caller_is_unknown_ || (!work.team_runtime && !thread.native.is_whole());
      if (!work.libraries.empty() || work.team_runtime)
        callers_.push_back({&thread, std::move(work)});
    }
    if (callers_.empty()) return;
    for (CapturedThread& thread : capture_.threads) {
      if (!may_be_worker(thread) || thread.delegated_call) continue;
      const NativeWork work = work_of(thread);
      const Candidate* caller = is_at_work(thread, work) ? caller_of(thread, work) : nullptr;
      if (!caller) continue;
      // A caller with no Python frames may itself work for a thread that has some.
      thread.delegated_call =
          may_be_worker(*caller->thread)
              ? caller->thread->delegated_call
              : DelegatedCall{work.team_runtime ? "a parallel region" : "a call",
                              caller->thread->thread.tid, Address(), !work.team_runtime};
    }
  }

 private:
  struct Candidate {
    const CapturedThread* thread;
    NativeWork work;
  };

  NativeWork work_of(const CapturedThread& thread) const {
    NativeWork work;
    for (const NativeFrame& frame : thread.native.frames) {
      const Library* library = process_.libraries().at(frame.instruction());
      if (library && library == interpreter_) break;
      if (!work.stack.start) work.stack.start = frame.sp;
      work.stack.end = std::max(frame.sp, frame.end);
      if (!library || library->is_c_runtime() || library->name().starts_with("libstdc++")) continue;
      if (starts_with_any(library->name(), team_runtimes_)) {
        work.team_runtime = library;
      } else {
        work.libraries.insert(library);
      }
    }
    return work;
  }

  // An idle worker still holds pointers from its last work.
  bool is_at_work(const CapturedThread& thread, const NativeWork& work) {
    if (work.libraries.empty()) return false;
    if (work.team_runtime ||
        !process_.architecture().is_at_system_call(process_.memory(), thread.registers.pc()))
      return true;
    if (!crashed_) crashed_ = process_.target().crash().value_or(Crash{}).tid;
    return crashed_ == thread.thread.tid;
  }

  // A caller takes part in the work, or waits for it on a futex. The call's number is not known.
  bool may_await_work(const CapturedThread& thread) const {
    const Registers& registers = thread.registers;
    if (!process_.architecture().is_at_system_call(process_.memory(), registers.pc())) return true;
    const auto command = registers.system_call_argument(1).value_or(Address()).value() &
                         static_cast<uint64_t>(FUTEX_CMD_MASK);
    return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           process_.memory().try_read<uint32_t>(
               registers.system_call_argument(0).value_or(Address()));
  }

  const Candidate* caller_of(const CapturedThread& worker, const NativeWork& work) const {
    std::vector<const Candidate*> fitting;
    for (const Candidate& each : callers_) {
      const auto is_shared = [&](const Library* library) {
        return each.work.libraries.contains(library);
      };
      if (work.team_runtime
              ? work.team_runtime == each.work.team_runtime
              : std::ranges::any_of(work.libraries, is_shared) && may_await_work(*each.thread))
        fitting.push_back(&each);
    }
    if (fitting.empty()) return nullptr;
    const std::vector<Address> words = words_of(worker, work);
    const bool is_only_team = work.team_runtime && fitting.size() == 1 &&
                              !some_caller_is_unknown_ && !has_native_master(work);
    std::erase_if(fitting, [&](const Candidate* each) {
      return !is_only_team && std::ranges::none_of(words, [&](Address word) {
        return each->work.stack.contains(word);
      });
    });
    return fitting.size() == 1 ? fitting.front() : nullptr;
  }

  // Whether a thread without Python has entered this runtime from other code, as a team's master
  // does.
  bool has_native_master(const NativeWork& work) const {
    return std::ranges::any_of(capture_.threads, [&](const CapturedThread& thread) {
      if (!may_be_worker(thread) || thread.delegated_call) return false;
      const Library* outermost = nullptr;
      bool is_inside = false;
      for (const NativeFrame& frame : thread.native.frames) {
        const Library* library = process_.libraries().at(frame.instruction());
        if (library && !library->is_c_runtime()) outermost = library;
        is_inside = is_inside || library == work.team_runtime;
      }
      return is_inside && outermost != work.team_runtime;
    });
  }

  // The outer frames are the pool's, and so have the pointer to the work.
  std::vector<Address> words_of(const CapturedThread& worker, const NativeWork& work) const {
    constexpr uint64_t kMostWords = 2048;
    const Address start = std::max(work.stack.start, work.stack.end - (kMostWords * kWord));
    std::vector<Address> words = process_.memory().words({start, work.stack.end}, kMostWords);
    for (const int number : worker.registers.architecture().abi().callee_saved)
      words.push_back(worker.registers.get(number).value_or(Address()));
    return words;
  }

  Process& process_;
  const Library* interpreter_;
  std::span<const std::string_view> team_runtimes_;
  Capture& capture_;
  std::vector<Candidate> callers_;
  bool some_caller_is_unknown_ = false;  // as its native stack ends early
  std::optional<int> crashed_;           // 0 if no thread has. A debugger is slow to tell.
};

}  // namespace

bool may_be_worker(const CapturedThread& thread) {
  return thread.state_known && !thread.native.frames.empty() &&
         std::ranges::all_of(thread.python,
                             [](const PythonStack& each) { return each.chain.frames.empty(); });
}

void link_workers_in_captures(Process& process, const Library* interpreter,
                              Conventions& conventions) {
  if (!interpreter) return;
  conventions.inspectors.emplace_back(
      [&process, interpreter, runtimes = conventions.team_runtimes](Capture& capture) {
        WorkerLinker(process, interpreter, runtimes, capture).link();
      });
}

}  // namespace pyext

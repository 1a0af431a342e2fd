#include "inspect/diagnose/hangs/waits.h"

#include <algorithm>

#include "inspect/diagnose/hangs/native_waits.h"
#include "inspect/diagnose/hangs/python_waits.h"
#include "support/best_effort.h"

namespace pyext::diagnose {
namespace {

class WaitReader {
 public:
  WaitReader(Stop& stop, const ProcessStacks& stacks)
      : stop_(stop),
        process_(stop.process()),
        stacks_(stacks),
        threads_(stop, stacks),
        python_(stop, threads_),
        holder_(gil_holder(stacks)) {}

  std::optional<Wait> wait_of(const ThreadStack& thread) {
    // A waiter that is awake may be taking the GIL at this moment.
    if (thread.gil == GilUse::kWaits)
      return futex_wait(process_, thread, false) ? for_gil() : std::nullopt;
    const auto futex = futex_wait(process_, thread, true);
    if (!futex) return will_need_gil(thread) ? for_gil() : std::nullopt;
    std::optional<Wait> wait = native_wait(process_, threads_, thread, *futex);
    if (!wait && threads_.is_in_interpreter(thread)) {
      wait = wait_in_python(thread, *futex);
    } else if (wait || futex->is_private) {
      wait = wait_in_native_code(thread, std::move(wait));
    }
    for (const Knowledge* pack : pack_knowledge()) {
      if (wait && pack->explain_wait) pack->explain_wait(stop_, stacks_, thread, *wait);
    }
    return wait;
  }

  // At exit a thread joins all that are no daemons. Any one of those may close a cycle.
  std::optional<Wait> wait_at_exit(const ThreadStack& exiting) {
    std::map<int, const Wait*> waits;
    for (const ThreadStack& thread : stacks_.threads) waits[thread.tid] = thread.wait.get();
    const auto needs_its_lock = [&](int tid) {
      for (size_t steps = 0; steps < waits.size() && waits[tid] && waits[tid]->owners.size() == 1;
           ++steps) {
        if (waits[tid]->owners[0] == exiting.tid) return !waits[tid]->is(Wait::Kind::kJoin);
        tid = waits[tid]->owners[0];
      }
      return false;
    };
    for (const ThreadStack& thread : stacks_.threads) {
      const Frame* start = python_frame(thread, "_bootstrap_inner", "/threading.py");
      if (start && needs_its_lock(thread.tid) &&
          bool_of(stop_, variable(stop_, *start, "self", "_daemonic")) == false)
        return Wait::for_join(thread.tid);
    }
    return std::nullopt;
  }

 private:
  std::optional<Wait> wait_in_python(const ThreadStack& thread, const FutexWait& futex) {
    std::optional<Wait> wait = python_.wait_of(thread, futex.word);
    // Only multiprocessing's semaphores are known to be shared with nobody but the job.
    if (!wait || (!futex.is_private && wait->releaser != Wait::Releaser::kAnyProcess))
      return std::nullopt;
    if (python_.may_be_asleep(thread, *wait)) wait->signal = python_.waking_by_signal();
    return wait;
  }

  Wait wait_in_native_code(const ThreadStack& thread, std::optional<Wait> known) {
    const Frame* caller = threads_.is_in_interpreter(thread) ? nullptr : library_frame(thread);
    Wait wait = std::move(known).value_or(Wait::for_event(
        "another thread" + (caller ? ", in " + place_and_library(*caller->site) : "")));
    if (caller) wait.library = caller->site->module;
    if (!wait.is(Wait::Kind::kEvent) || thread.tid != stacks_.pid) return wait;
    const ProcessInfo info = process_.target().info();
    // A core does not show native handlers. After a fork, a library's threads are more likely to be
    // missing than a handler is to end the wait.
    if (info.catches_signals != false) {
      wait.signal = info.catches_signals && !info.is_forked ? Wait::Signal::kCanEndIt
                                                            : Wait::Signal::kMightEndIt;
    }
    return wait;
  }

  std::optional<Wait> for_gil() const {
    if (!holder_) return std::nullopt;
    Wait wait = Wait::for_owner("the GIL", holder_->tid, Wait::Kind::kGil);
    wait.remedy = kGilRemedy;
    return wait;
  }

  // A thread in time.sleep() or select() can do nothing more before it has the GIL again.
  bool will_need_gil(const ThreadStack& thread) {
    return holder_ && thread.gil == GilUse::kNone && futex_wait(process_, *holder_, true) &&
           threads_.is_in_interpreter(thread) &&
           process_.architecture().is_at_system_call(process_.memory(), thread.registers.pc()) &&
           !threads_.is_in_interpreter(*holder_);
  }

  Stop& stop_;
  Process& process_;
  const ProcessStacks& stacks_;
  Threads threads_;
  PythonWaits python_;
  const ThreadStack* holder_;
};

}  // namespace

void read_waits(Stop& stop, ProcessStacks& stacks, std::vector<std::string>& notes) {
  WaitReader reader(stop, stacks);
  // A process that runs on has freed some of the objects that its stacks refer to.
  const bool stands_still = stop.process().target().stands_still();
  std::vector<std::string> ignored;
  const auto set = [&](ThreadStack& thread, auto read) {
    best_effort("tell what a thread waits for", stands_still ? notes : ignored, [&] {
      if (auto wait = (reader.*read)(thread))
        thread.wait = std::make_shared<const Wait>(std::move(*wait));
    });
  };
  for (ThreadStack& thread : stacks.threads) {
    if (thread.tid != 0) set(thread, &WaitReader::wait_of);
  }
  for (ThreadStack& thread : stacks.threads) {
    if (thread.wait && joins_at_exit(thread)) set(thread, &WaitReader::wait_at_exit);
  }
}

const ThreadStack* gil_holder(const ProcessStacks& stacks) {
  const auto holds = [](const ThreadStack& thread) { return thread.gil == GilUse::kHolds; };
  return std::ranges::count_if(stacks.threads, holds) == 1
             ? &*std::ranges::find_if(stacks.threads, holds)
             : nullptr;
}

}  // namespace pyext::diagnose

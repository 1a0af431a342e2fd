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
    const bool in_interpreter = threads_.is_in_interpreter(thread);
    if (!wait && in_interpreter) {
      wait = python_.wait_of(thread, futex->word);
      if (wait) wait->may_end_by_signal = wait->is_for_event && !is_standard_helper(thread);
      // Only multiprocessing's semaphores are known to be shared with nobody but the job.
      return wait && (futex->is_private || wait->releaser == Wait::Releaser::kAnyProcess)
                 ? wait
                 : std::nullopt;
    }
    if (!wait && !futex->is_private) return std::nullopt;
    const Frame* caller = in_interpreter ? nullptr : library_frame(thread);
    if (!wait)
      wait = Wait::for_event("another thread" +
                             (caller ? ", in " + place_in_library(*caller->site) : ""));
    if (caller) wait->library = caller->site->module;
    // After a fork, a library's threads are more likely to be missing.
    wait->may_end_by_signal =
        wait->is_for_event && thread.tid == stacks_.pid && !process_.target().info().is_forked;
    for (const Knowledge* pack : pack_knowledge()) {
      if (pack->explain_wait) pack->explain_wait(stop_, stacks_, thread, *wait);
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
        if (waits[tid]->owners[0] == exiting.tid) return !waits[tid]->thing.empty();
        tid = waits[tid]->owners[0];
      }
      return false;
    };
    for (const ThreadStack& thread : stacks_.threads) {
      const Frame* start = python_frame(thread, "_bootstrap_inner", "/threading.py");
      if (start && needs_its_lock(thread.tid) &&
          bool_of(stop_, variable(stop_, *start, "self", "_daemonic")) == false)
        return Wait::for_owner("", thread.tid);
    }
    return std::nullopt;
  }

 private:
  static std::string place_in_library(const Site& site) {
    return site.function.empty() ? std::string(base_name(site.module))
                                 : fmt::format("{} ({})", place_of(site), base_name(site.module));
  }

  std::optional<Wait> for_gil() const {
    if (!holder_) return std::nullopt;
    Wait wait = Wait::for_owner(std::string(kTheGil), holder_->tid);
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
  const auto set = [&](ThreadStack& thread, auto read) {
    best_effort("tell what a thread waits for", notes, [&] {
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

#include "inspect/diagnose/hangs/python_waits.h"

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "inspect/cpython/signal_handlers.h"
#include "inspect/cpython/with_blocks.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/futures.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "inspect/stack/library_path.h"

namespace pyext::diagnose {
namespace {

constexpr std::string_view kImportSource = "importlib._bootstrap>";
constexpr std::string_view kThreadingSource = "/threading.py";

// Whether it waits in the standard library's own pools, queues or exit.
bool is_standard_helper(const ThreadStack& thread) {
  const Frame* frame = PythonLocks::calling_frame(thread);
  return joins_at_exit(thread) ||
         (frame && (runs(*frame, "_worker", "/concurrent/futures/thread.py") ||
                    runs(*frame, "_feed", "/multiprocessing/queues.py") ||
                    frame->site->file.ends_with("/multiprocessing/pool.py") ||
                    runs(*frame, "get", "/multiprocessing/queues.py")));
}

}  // namespace

bool joins_at_exit(const ThreadStack& thread) {
  const Frame* frame = innermost_python(thread);
  return frame && runs(*frame, "_shutdown", kThreadingSource);
}

std::optional<Wait> PythonWaits::wait_of(const ThreadStack& thread, Address word) {
  const Frame& frame = *innermost_python(thread);
  if (runs(frame, "wait", kThreadingSource) &&
      locks_.is_awaited(variable(stop_, frame, "waiter"), thread, word))
    return for_condition(thread, frame);
  if (auto wait = for_thread(frame)) return wait;
  if (auto wait = for_import(thread, frame)) return wait;
  if (joins_at_exit(thread)) {
    Wait wait = Wait::for_event("the other threads to end, as the program is exiting");
    wait.remedy = "Tell each thread to end before the program does, or start it with daemon=True.";
    return wait;
  }
  return locks_.wait_of(thread, word).value_or(Wait::for_event("a lock"));
}

bool PythonWaits::may_be_asleep(const ThreadStack& thread, const Wait& wait) {
  if (wait.is(Wait::Kind::kEvent)) return !is_standard_helper(thread);
  // A `with` block is no way to sleep, but a second acquire() of a Lock is.
  const Frame* caller = PythonLocks::calling_frame(thread);
  return wait.is(Wait::Kind::kLock) && wait.releaser == Wait::Releaser::kAnyThread &&
         threads_.is_main(thread) && interruption(thread).empty() && caller &&
         cpython::uses_name(types().python(), *caller->python, "acquire");
}

// Test runners and other launchers catch it too, around all that they run.
bool PythonWaits::catches_interrupt(const ThreadStack& thread) {
  const Frame* caller = PythonLocks::calling_frame(thread);
  return std::ranges::any_of(frames_since_fork(thread.frames), [&](const Frame& frame) {
    return frame.python && (&frame == caller || !library_path(frame.site->file)) &&
           cpython::uses_name(types().python(), *frame.python, "KeyboardInterrupt");
  });
}

Wait::Signal PythonWaits::waking_by_signal() {
  if (waking_) return *waking_;
  const auto handled = cpython::handled_signals(types(), *stop_.installation().library);
  const bool is_caught = std::ranges::any_of(threads_.all(), [&](const ThreadStack& thread) {
    return threads_.is_main(thread) && catches_interrupt(thread);
  });
  waking_ = handled ? Wait::Signal::kCannotEndIt : Wait::Signal::kMightEndIt;
  if (is_caught || (handled && !handled->empty())) waking_ = Wait::Signal::kCanEndIt;
  return *waking_;
}

std::optional<Wait> PythonWaits::for_thread(const Frame& frame) {
  if (!runs(frame, "join", kThreadingSource) &&
      !runs(frame, "_wait_for_tstate_lock", kThreadingSource))
    return std::nullopt;
  const auto ident = number_of(stop_, variable(stop_, frame, "self", "_ident"));
  const ThreadStack* joined = threads_.with_pthread(Address(ident.value_or(0)));
  return joined ? std::optional(Wait::for_join(joined->tid)) : std::nullopt;
}

std::optional<Wait> PythonWaits::for_import(const ThreadStack& thread, const Frame& frame) {
  if (runs(frame, "acquire", kImportSource)) {
    const auto owner = number_of(stop_, variable(stop_, frame, "self", "owner"));
    if (!owner) return std::nullopt;
    Wait wait = threads_.wait_for_pthread(
        "the import lock of " + text_of_object(stop_, variable(stop_, frame, "self", "name")),
        Address(*owner));
    wait.remedy =
        "A module must not wait for other threads while it is being imported. Move that work into "
        "a function.";
    return wait;
  }
  if (!runs(frame, "_get_module_lock", kImportSource) &&
      !runs(frame, "_ImportLockContext.__enter__", kImportSource))
    return std::nullopt;
  // Only a finder runs for long under the one lock of all imports.
  for (const ThreadStack& other : threads_.all()) {
    const Frame* search =
        &other == &thread ? nullptr : python_frame(other, "_find_spec", kImportSource);
    const auto finds = [](const Frame& inner) { return runs(inner, "find_spec", ""); };
    if (search && std::any_of(other.frames.data(), search, finds))
      return Wait::for_owner("the import lock", other.tid);
  }
  return std::nullopt;
}

Wait PythonWaits::for_pool_result() const {
  const bool has_taker = std::ranges::any_of(threads_.all(), [](const ThreadStack& thread) {
    // A thread that cannot be read may be that one.
    return python_frame(thread, "_handle_results", "/multiprocessing/pool.py") ||
           !thread.notes.empty();
  });
  if (has_taker) return Wait::for_event("a result of a multiprocessing.Pool");
  return {.thing = "the thread of a multiprocessing.Pool that takes its results",
          .kind = Wait::Kind::kEvent,
          .releaser = Wait::Releaser::kNobody,
          .remedy =
              "That thread dies if a result or an exception cannot be unpickled. Look for its "
              "traceback on standard error."};
}

// `frame` is that of Condition.wait. Its caller tells what the condition stands for.
std::optional<Wait> PythonWaits::for_condition(const ThreadStack& thread, const Frame& frame) {
  const Frame* end = thread.frames.data() + thread.frames.size();
  const Frame* caller = std::find_if(&frame + 1, end, [](const Frame& each) {
    return each.python && !runs(each, "wait_for", kThreadingSource);
  });
  const bool is_standard = caller != end && (caller->site->file.ends_with(kThreadingSource) ||
                                             caller->site->file.ends_with("/queue.py") ||
                                             caller->site->file.ends_with(kFutureSource));
  cpython::Object object = is_standard ? variable(stop_, *caller, "self") : cpython::Object();
  if (!object || runs(*caller, "run", kThreadingSource)) object = variable(stop_, frame, "self");
  if (!object) return Wait::for_event("a condition");
  const std::string& type = types().of(object).name;
  // Nothing can set the event of `threading.Event().wait()`.
  const Frame* user = PythonLocks::calling_frame(thread);
  const bool may_be_new = !user || cpython::uses_name(types().python(), *user->python, "Event");
  if (type == "Event" && may_be_new && locks_.name_of(object, thread).empty()) return std::nullopt;
  if (auto wait = wait_for_futures(stop_, threads_, thread)) return wait;
  if (user && user->site->file.ends_with("/multiprocessing/pool.py") && type != "Queue")
    return for_pool_result();
  const std::string thing = locks_.describe(type, object, thread);
  if (!is_standard) return Wait::for_event(thing);
  if (caller->site->file.ends_with(kFutureSource))
    return wait_for_future(stop_, threads_, object, thing);
  if (runs(*caller, "get", "/queue.py")) return Wait::for_event("an item in " + thing);
  if (runs(*caller, "put", "/queue.py")) return Wait::for_event("room in " + thing);
  if (!runs(*caller, "join", "/queue.py")) return Wait::for_event(thing);
  Wait wait = Wait::for_event("task_done() for each item of " + thing);
  wait.remedy = "Call task_done() for every item that was taken, also after an exception.";
  return wait;
}

}  // namespace pyext::diagnose

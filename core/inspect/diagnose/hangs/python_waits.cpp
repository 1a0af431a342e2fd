#include "inspect/diagnose/hangs/python_waits.h"

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "inspect/cpython/with_blocks.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/futures.h"

namespace pyext::diagnose {
namespace {

constexpr std::string_view kImportSource = "importlib._bootstrap>";
constexpr std::string_view kThreadingSource = "/threading.py";

std::optional<Wait> held_by(const ThreadStack* owner, std::string thing) {
  return owner ? std::optional(Wait::for_owner(std::move(thing), owner->tid)) : std::nullopt;
}

}  // namespace

bool joins_at_exit(const ThreadStack& thread) {
  const Frame* frame = innermost_python(thread);
  return frame && runs(*frame, "_shutdown", kThreadingSource);
}

bool is_standard_helper(const ThreadStack& thread) {
  const Frame* frame = PythonLocks::calling_frame(thread);
  return joins_at_exit(thread) ||
         (frame && (runs(*frame, "_worker", "/concurrent/futures/thread.py") ||
                    runs(*frame, "_feed", "/multiprocessing/queues.py") ||
                    frame->site->file.ends_with("/multiprocessing/pool.py") ||
                    runs(*frame, "get", "/multiprocessing/queues.py")));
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

const ThreadStack* PythonWaits::thread_named(cpython::Object ident) {
  const cpython::Python& python = types().python();
  if (!ident || !cpython::has_type_flag(python, ident, python.layout.type_flag.is_int))
    return nullptr;
  return threads_.with_pthread(Address(cpython::read_unsigned(python, ident).value_or(0)));
}

std::optional<Wait> PythonWaits::for_thread(const Frame& frame) {
  if (!runs(frame, "join", kThreadingSource) &&
      !runs(frame, "_wait_for_tstate_lock", kThreadingSource))
    return std::nullopt;
  return held_by(thread_named(variable(stop_, frame, "self", "_ident")), "");
}

std::optional<Wait> PythonWaits::for_import(const ThreadStack& thread, const Frame& frame) {
  if (runs(frame, "acquire", kImportSource)) {
    const cpython::Object owner = variable(stop_, frame, "self", "owner");
    const cpython::Python& python = types().python();
    if (!owner || !cpython::has_type_flag(python, owner, python.layout.type_flag.is_int))
      return std::nullopt;
    Wait wait = threads_.wait_for_pthread(
        "the import lock of " + text_of_object(stop_, variable(stop_, frame, "self", "name")),
        Address(cpython::read_unsigned(python, owner).value_or(0)));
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
      return held_by(&other, "the import lock");
  }
  return std::nullopt;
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
  if (python_frame(thread, "wait", kFutureSource) ||
      python_frame(thread, "as_completed", kFutureSource))
    return Wait::for_event("futures to finish");
  if (user && user->site->file.ends_with("/multiprocessing/pool.py") && type != "Queue")
    return Wait::for_event("a result of a multiprocessing.Pool");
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

// Python's asyncio.

#include "packs/pack.h"

#include <algorithm>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/wait.h"
#include "inspect/stack/library_path.h"
#include "packs/asyncio/command.h"
#include "packs/asyncio/reader.h"
#include "support/text.h"

namespace pyext::asyncio {
namespace {

// A loop in native code, such as uvloop, has no Python frame between the runner and the callback.
bool is_in_callback_of_loop(const ThreadStack& thread) {
  const auto frames = frames_since_fork(thread.frames);
  const auto innermost = std::ranges::find_if(frames, [](const Frame& frame) {
    return frame.python && contains(frame.site->file, "/asyncio/");
  });
  return innermost != frames.end() && &*innermost != diagnose::innermost_python(thread) &&
         (diagnose::runs(*innermost, "_run", "/asyncio/events.py") ||
          diagnose::runs(*innermost, "run", "/asyncio/runners.py"));
}

void explain_wait(Stop& /*stop*/, const ProcessStacks& /*stacks*/, const ThreadStack& thread,
                  Wait& wait) {
  const bool has_no_owner = wait.releaser == Wait::Releaser::kAnyThread;
  if (!has_no_owner || !wait.library.empty() || !is_in_callback_of_loop(thread)) return;
  wait.thing += ", and so blocks its asyncio event loop";
  // Nobody sleeps there on purpose, and the loop's own handlers of signals cannot run.
  wait.signal = Wait::Signal::kCannotEndIt;
  wait.remedy =
      wait.is(Wait::Kind::kLock)
          ? "A coroutine that is suspended may hold it. Across an await, use an asyncio.Lock."
          : "A loop runs nothing else while its thread waits. Use await there, or move the wait to "
            "another thread with asyncio.to_thread().";
}

void add_task_deadlocks(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  if (stacks.suspended.empty()) return;
  std::ranges::copy(stop.values().reader<Reader>().deadlocks(),
                    std::back_inserter(diagnosis.findings));
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.wrappers = {
      {"ASGI",
       {"/starlette/middleware/", "/starlette/applications.py", "/starlette/routing.py",
        "/starlette/_exception_handler.py", "/fastapi/applications.py", "/fastapi/middleware/",
        "/fastapi/routing.py", "/uvicorn/middleware/"},
       {}}};
  pack.make_reader = new_reader<Reader>;
  pack.diagnose = add_task_deadlocks;
  pack.explain_wait = explain_wait;
  pack.commands = {tasks_command()};
  return pack;
}

}  // namespace pyext::asyncio

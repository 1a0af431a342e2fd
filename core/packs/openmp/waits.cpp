#include "packs/openmp/waits.h"

#include <algorithm>

#include "inspect/diagnose/hangs/threads.h"
#include "support/text.h"

namespace pyext::openmp {

void explain_wait(Stop& stop, const ProcessStacks& stacks, const ThreadStack& thread, Wait& wait) {
  const std::string_view runtime = base_name(wait.library);
  if (!runtime.starts_with("libgomp") || diagnose::is_started_by_native_code(thread)) return;
  // Any thread can hold one of its locks.
  const bool wants_lock =
      std::ranges::any_of(diagnose::inner_native_frames(thread), [&](const Frame& frame) {
        const std::string& name = frame.site->function;
        return frame.site->module == wait.library &&
               (contains(name, "lock") || contains(name, "critical") || contains(name, "atomic"));
      });
  const bool may_have_team = std::ranges::any_of(stacks.threads, [&](const ThreadStack& other) {
    return &other != &thread && diagnose::may_work_for(other, wait.library);
  });
  if (wants_lock || may_have_team || !stop.process().target().info().is_forked) return;
  wait.thing = fmt::format("the OpenMP threads of {}", runtime);
  wait.releaser = Wait::Releaser::kNobody;
  wait.signal = Wait::Signal::kCannotEndIt;
}

}  // namespace pyext::openmp

#include "inspect/values/stop.h"

#include <atomic>

#include "inspect/stack/saved_report.h"
#include "inspect/values/traceback.h"
#include "platform/memory/omitted_reads.h"

namespace pyext {

namespace {

uint64_t next_stop_number() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

Stop::Stop(Process& process) : process_(process), number_(next_stop_number()) {}

const cpython::Installation& Stop::installation() {
  require_memory(process_.target());
  return installation_ ? *installation_ : installation_.emplace(cpython::find_python(process_));
}

Values& Stop::values() {
  if (!values_) {
    const std::optional<cpython::Python>& python = installation().python;
    values_ = std::make_shared<Values>(process_, python ? &*python : nullptr);
  }
  return *values_;
}

ProcessStacks Stop::read_stacks(const StackRequest& request, std::optional<size_t> locals_length) {
  if (is_report_only(process_.target()))
    return stacks_in_report(*process_.target().saved_report(), request);
  // Each variable's text has its own remark. What else is read here is code, or is not shown.
  const OmittedReads not_shown;
  Conventions conventions = known_conventions();
  values().annotate(conventions, locals_length);
  ProcessStacks stacks = pyext::read_stacks(process_, installation(), conventions, request);
  const auto mark = [&](std::vector<Frame>& frames) {
    for (Frame& frame : frames) frame.stop = number_;
  };
  for (ThreadStack& thread : stacks.threads) {
    add_uncaught_frames(*this, thread, locals_length);
    mark(thread.frames);
    if (thread.caller) mark(thread.caller->frames);
  }
  for (SuspendedStack& suspended : stacks.suspended) mark(suspended.frames);
  return stacks;
}

const cpython::Frame& Stop::python_frame(const Frame& frame) const {
  require_memory(process_.target());
  if (is_stale(frame)) throw StaleError("frame");
  if (!frame.python) throw Error("this is not a Python frame.");
  return *frame.python;
}

std::vector<NamedValue> Stop::variables(const Frame& frame) {
  if (!is_python(frame)) return {};
  const cpython::Frame& python = python_frame(frame);
  std::vector<NamedValue> named;
  for (cpython::Variable& variable : cpython::read_locals(values().types(), python).found)
    named.push_back({std::move(variable.name), Value(values(), variable.value)});
  return named;
}

}  // namespace pyext

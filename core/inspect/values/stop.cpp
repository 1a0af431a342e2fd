#include "inspect/values/stop.h"

#include "platform/memory/omitted_reads.h"

namespace pyext {

const cpython::Installation& Stop::installation() {
  return installation_ ? *installation_ : installation_.emplace(cpython::find_python(process_));
}

Values& Stop::values() {
  if (!values_) {
    const std::optional<cpython::Python>& python = installation().python;
    values_ = std::make_unique<Values>(process_, python ? &*python : nullptr);
  }
  return *values_;
}

ProcessStacks Stop::read_stacks(const StackRequest& request, std::optional<size_t> locals_length) {
  // Each variable's text has its own remark. What else is read here is code, or is not shown.
  const OmittedReads not_shown;
  Conventions conventions = known_conventions();
  values().annotate(conventions, locals_length);
  return pyext::read_stacks(process_, installation(), conventions, request);
}

}  // namespace pyext

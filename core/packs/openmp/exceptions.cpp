#include "packs/openmp/exceptions.h"

#include <algorithm>

#include "inspect/diagnose/crashes/incident.h"
#include "inspect/diagnose/ending.h"

namespace pyext::openmp {

void explain_exception(const ProcessStacks& stacks, Diagnosis& diagnosis) {
  Finding* uncaught = diagnose::find_kind(diagnosis.findings, "uncaught_exception");
  const auto is_openmp = [](const Frame& frame) { return frame.site->glue == "OpenMP"; };
  // The user cannot change a kernel that was generated.
  if (!uncaught || diagnose::find_kind(diagnosis.findings, "compiled_kernel") ||
      std::ranges::none_of(diagnose::ending_frames(stacks), is_openmp))
    return;
  uncaught->evidence.emplace_back(
      "It was thrown in an OpenMP region. No exception may leave one, so no handler outside sees "
      "it.");
  uncaught->remedy = "Catch it inside the region, and throw it again after the region has ended.";
}

}  // namespace pyext::openmp

// Libraries that do not fit together: a symbol that the loader cannot bind, and two C++ runtimes.

#include "packs/pack.h"

#include "packs/dynamic_linking/cxx_runtimes.h"
#include "packs/dynamic_linking/load_failure.h"
#include "packs/dynamic_linking/missing_symbol.h"

namespace pyext::dynamic_linking {
namespace {

void diagnose_libraries(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  std::optional<Finding> finding;
  if (stacks.crash) {
    finding = clash_of_cxx_runtimes(stop.process(), stacks, diagnosis);
  } else if (const auto failure = fatal_load_failure(stop, stacks)) {
    finding = explain_failure(stop.process(), *failure, stacks);
  }
  if (finding) diagnosis.findings.insert(diagnosis.findings.begin(), std::move(*finding));
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.diagnose = diagnose_libraries;
  return pack;
}

}  // namespace pyext::dynamic_linking

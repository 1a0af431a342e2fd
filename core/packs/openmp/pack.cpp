// The OpenMP runtimes of GCC, LLVM and Intel.

#include "packs/pack.h"
#include "packs/openmp/duplicates.h"
#include "packs/openmp/exceptions.h"
#include "packs/openmp/waits.h"

namespace pyext::openmp {

Pack make_pack() {
  Pack pack;
  pack.team_runtimes = {"libgomp", "libomp", "libiomp5"};
  pack.glue = {{"OpenMP", {}, pack.team_runtimes}};
  pack.diagnose = [](Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
    diagnose_duplicates(stop, stacks, diagnosis);
    explain_exception(stacks, diagnosis);
  };
  pack.explain_wait = explain_wait;
  return pack;
}

}  // namespace pyext::openmp

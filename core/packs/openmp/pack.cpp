// The OpenMP runtimes of GCC, LLVM and Intel.

#include "packs/pack.h"
#include "packs/openmp/duplicates.h"
#include "packs/openmp/waits.h"

namespace pyext::openmp {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"OpenMP", {}, {"libgomp", "libomp", "libiomp5"}}};
  pack.diagnose = diagnose_duplicates;
  pack.explain_wait = explain_wait;
  return pack;
}

}  // namespace pyext::openmp

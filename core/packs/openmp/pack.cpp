// The OpenMP runtimes of GCC, LLVM and Intel.

#include "packs/pack.h"

namespace pyext::openmp {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"OpenMP", {}, {"libgomp", "libomp", "libiomp5"}}};
  return pack;
}

}  // namespace pyext::openmp

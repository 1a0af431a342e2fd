// numba compiles with llvmlite, which announces its code by gdb's JIT interface.

#include "packs/pack.h"

namespace pyext::numba {

Pack make_pack() {
  Pack pack;
  // The interface's symbols are local. gdb must know them before any code is compiled, or
  // breakpoints in that code do not bind.
  pack.libraries_read_at_once = {"libllvmlite"};
  return pack;
}

}  // namespace pyext::numba

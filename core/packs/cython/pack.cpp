// Extensions that Cython has compiled.

#include "packs/pack.h"

namespace pyext::cython {

Pack make_pack() {
  Pack pack;
  // Its __pyx_pw_ wrappers stay, as the function itself is mostly inlined into them.
  pack.glue = {{"Cython", {"__Pyx_"}, {}}};
  return pack;
}

}  // namespace pyext::cython

// Extensions that Cython has compiled.

#include "packs/pack.h"

#include "packs/cython/language.h"
#include "packs/cython/lines.h"
#include "packs/cython/names.h"

namespace pyext::cython {

Pack make_pack() {
  Pack pack;
  // A name that still starts so after the renaming is one of Cython's own functions.
  pack.glue = {{"Cython", {"__Pyx_"}, {}}, {"Cython", {"__pyx_"}, {}, true}};
  pack.rename = rename_function;
  pack.relocate = find_original_line;
  pack.source_language = &language();
  return pack;
}

}  // namespace pyext::cython

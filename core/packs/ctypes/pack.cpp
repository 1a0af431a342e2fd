// Python's ctypes, and libffi, through which it calls.

#include "packs/pack.h"

namespace pyext::ctypes {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"ctypes", {}, {"_ctypes.", "libffi.", "libffi-"}}};
  return pack;
}

}  // namespace pyext::ctypes

// The binding library cffi.

#include "packs/pack.h"

namespace pyext::cffi {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"cffi", {}, {"_cffi_backend."}}};
  return pack;
}

}  // namespace pyext::cffi

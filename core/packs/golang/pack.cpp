// Libraries written in Go, which C calls through cgo.

#include "packs/pack.h"

namespace pyext::golang {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"cgo",
                {"_cgoexp_", "_cgo_", "crosscall", "runtime.cgocall", "runtime.asmcgocall",
                 "runtime.systemstack", "runtime.goexit"},
                {},
                true}};
  return pack;
}

}  // namespace pyext::golang

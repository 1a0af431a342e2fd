#include "inspect/cpython/presence.h"

#include "inspect/cpython/python.h"
#include "inspect/cpython/runtime_search.h"

namespace pyext::cpython {

bool has_python(Process& process) {
  if (find_python(process).library) return true;
  for (Library& library : process.libraries().all()) {
    if (library.is_loaded() && !library.is_c_runtime() && !library.has_file() &&
        may_hold_interpreter(process.target(), library.range())) {
      throw Error("for {}, {}.", library.path(), library.problem());
    }
  }
  return false;
}

}  // namespace pyext::cpython

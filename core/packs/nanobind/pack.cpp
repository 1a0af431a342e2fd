// The binding library nanobind.

#include "packs/pack.h"

namespace pyext::nanobind {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"nanobind", {"nanobind::"}, {}}};
  pack.routine_exceptions = {"nanobind::next_overload", "nanobind::python_error"};
  return pack;
}

}  // namespace pyext::nanobind

// The binding library nanobind.

#include "packs/pack.h"

#include "packs/nanobind/steps.h"

namespace pyext::nanobind {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"nanobind", {"nanobind::"}, {}}};
  pack.routine_exceptions = {"nanobind::next_overload", "nanobind::python_error"};
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::nanobind

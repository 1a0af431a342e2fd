// The binding library pybind11.

#include "packs/pack.h"

#include "inspect/values/native_values.h"
#include "packs/pybind11/steps.h"

namespace pyext::pybind11 {

Pack make_pack() {
  Pack pack;
  pack.glue = {{"pybind11", {"pybind11::"}, {}}};
  pack.printers = {
      {"pybind11::(handle|object|none|bool_|int_|float_|str|bytes|bytearray|tuple|list|dict|set|"
       "frozenset|slice|args|kwargs|function|module_|type|sequence|iterable|iterator|capsule|"
       "buffer|"
       "memoryview|array|array_t<[^*]*>)",
       python_object}};
  // It throws these to end an iteration, to try the next overload, or to pass on an exception that
  // Python has raised already.
  pack.routine_exceptions = {"pybind11::stop_iteration", "pybind11::error_already_set",
                             "pybind11::cast_error", "pybind11::reference_cast_error",
                             "pybind11::attribute_error"};
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::pybind11

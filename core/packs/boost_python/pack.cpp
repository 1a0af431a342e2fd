// The binding library Boost.Python.

#include "packs/pack.h"

namespace pyext::boost_python {

Pack make_pack() {
  Pack pack;
  pack.routine_exceptions = {"boost::python::error_already_set"};
  return pack;
}

}  // namespace pyext::boost_python

// A pybind11 module whose function calls back into Python.

#include <pybind11/functional.h>
#include <pybind11/pybind11.h>

namespace solver {

[[gnu::noinline]] int iterate(const std::function<int()>& step) {
  return step() + 1;
}

}  // namespace solver

PYBIND11_MODULE(bound, module) {
  module.def("iterate", [](const std::function<int()>& step) { return solver::iterate(step) * 2; });
}

// For pybind11 and for nanobind.

#ifdef WITH_NANOBIND
#include <nanobind/nanobind.h>
namespace binder = nanobind;
#define MODULE NB_MODULE
#else
#include <pybind11/pybind11.h>
namespace binder = pybind11;
#define MODULE PYBIND11_MODULE
#endif

#include <unistd.h>

int each(const binder::object& callback) {
  const int number = getpid();                             // first
  const int result = binder::cast<int>(callback(number));  // call
  getppid();                                               // last
  return result;
}

MODULE(example, module) {
  module.def("each", &each);
}

// Flags: -fopenmp
#include <exception>
#include <string>

#include "../module.h"

namespace fem {
class MeshError : public std::exception {
 public:
  MeshError(long element, const char* problem)
      : text_("element " + std::to_string(element) + " has a " + problem) {}

  const char* what() const noexcept override { return text_.c_str(); }

 private:
  std::string text_;
};

__attribute__((noinline)) double stiffness(long element) {
  const double volume = element == 50 ? -0.5 : 0.5;
  if (volume < 0) throw MeshError(element, "negative volume");
  return 1 / volume;
}
}  // namespace fem

static PyObject* assemble(PyObject*, PyObject* elements) {
  const long count = PyLong_AsLong(elements);
  double total = 0;
  try {
#pragma omp parallel for num_threads(2) reduction(+ : total)
    for (long element = 0; element < count; ++element) total += fem::stiffness(element);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
  return PyFloat_FromDouble(total);
}

MODULE(structure, FUNCTION(assemble))

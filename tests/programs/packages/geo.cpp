#include <pybind11/pybind11.h>

double area(double width, double height) {
  double product = width * height;  // line: area
  return product;
}

PYBIND11_MODULE(geo, m) {
  m.def("area", &area);
}

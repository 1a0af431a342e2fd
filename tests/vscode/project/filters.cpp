// The native half of the project that the tests open in VS Code.

#include <pybind11/numpy.h>

namespace py = pybind11;
using Image = py::array_t<float>;

namespace {

void blur(const Image& image, Image& result) {
  const auto width = image.shape(1);
  const float* in = image.data();
  float* out = result.mutable_data();
  for (int i = 1; i + 1 < image.size(); ++i) {
    out[i] = (in[i - 1] + in[i] + in[i + 1]) / 3;
    if (i % width == 0) out[i] = in[i];
  }
}

struct Lens {
  float gain;
};

// pybind11 turns None into a null pointer.
float exposure(const Lens* lens) {
  return lens->gain * 2;
}

}  // namespace

PYBIND11_MODULE(filters, module) {
  const py::class_<Lens> lens(module, "Lens");
  module.def("blur", blur);
  module.def("exposure", exposure);
}

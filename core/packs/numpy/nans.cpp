#include "packs/numpy/nans.h"

namespace pyext::numpy {
namespace {

class ScalarGuide final : public nans::Guide {
 public:
  std::optional<tensor::DType> number_type(const cpython::Type& type) override {
    if (!type.derives_from("numpy.generic")) return std::nullopt;
    const std::string_view name = type.native_bases.front();
    tensor::DType dtype = tensor::DType::named(name.substr(name.rfind('.') + 1));
    return dtype.can_be_nan() ? std::optional(std::move(dtype)) : std::nullopt;
  }
};

}  // namespace

nans::Guide& scalar_guide() {
  static ScalarGuide guide;
  return guide;
}

}  // namespace pyext::numpy

// NumPy's arrays, scalars and dtypes.

#include "packs/pack.h"

#include "packs/numpy/arrays.h"
#include "packs/numpy/holdings.h"
#include "packs/numpy/nans.h"
#include "packs/numpy/steps.h"

namespace pyext::numpy {
namespace {

using cpython::Object;
using tensor::View;

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values), arrays_(values) {}

  nans::Guide* nan_guide() override { return &scalar_guide(); }

  std::optional<View> view_of(Object object, const cpython::Type& type) override {
    if (!type.derives_from(kArrayType)) return std::nullopt;
    return arrays_.read(object, type);
  }

  std::optional<View> read_array(ArrayHandle array) override {
    if (array.type != kArrayType) return std::nullopt;
    const Object object(array.address);
    auto view = view_of(object, values_.types().of(object));
    if (!view) throw ReadError(object, "a freed array");
    return view;
  }

  std::optional<std::string> text_of(Object object, const cpython::Type& type) override {
    return arrays_.repr(object, type);
  }

  heap::HoldingsReader* holdings_reader() override { return &holdings_; }

 private:
  Values& values_;
  Arrays arrays_;
  ArrayHoldings holdings_{values_};
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.make_reader = new_reader<Reader>;
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::numpy

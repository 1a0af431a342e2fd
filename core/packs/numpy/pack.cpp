// NumPy's arrays and numbers.

#include "packs/pack.h"

#include "inspect/cpython/objects.h"
#include "inspect/tensor/memoryview.h"
#include "packs/numpy/properties.h"
#include "packs/numpy/steps.h"
#include "support/log.h"

namespace pyext::numpy {
namespace {

using cpython::Object;
using cpython::Python;
using tensor::DType;
using tensor::View;

constexpr std::string_view kOwner = "numpy.ndarray";

// What follows the object header in NumPy's PyArrayObject and PyArray_Descr. This much of both is
// the same in NumPy 1 and 2.
struct NumpyArray {
  Address data;
  int32_t rank;
  Address shape;
  Address strides;
  Object base;
  Object descriptor;
};
struct NumpyDescriptor {
  Object scalar_type;
  char kind;
  char code;
  char byte_order;
};

std::string_view last_part(std::string_view dotted) {
  return dotted.substr(dotted.rfind('.') + 1);
}

View read_ndarray(const Python& python, Object object, const cpython::Type& type) {
  const auto array = cpython::read_body<NumpyArray>(python, object);
  const auto descriptor = cpython::read_body<NumpyDescriptor>(python, array.descriptor);
  const std::string scalar =
      python.memory.read_string(python.read(descriptor.scalar_type, python.layout.type.name), 64);
  // Types from other packages, such as ml_dtypes.bfloat16, reuse NumPy's codes.
  const auto by_code =
      scalar.starts_with("numpy.") ? DType::from_code(descriptor.code) : std::nullopt;
  View view{std::string(last_part(type.name)), by_code.value_or(DType::named(last_part(scalar))),
            ""};
  view.data = array.data;
  view.properties = &properties();
  view.starts_within_storage =
      array.base &&
      python.memory.try_read<Address>(array.base + python.layout.object.header_size) != array.data;
  view.big_endian = descriptor.byte_order == '>';
  read_dimensions(python.memory, view, array.rank, array.shape, array.strides);
  return view;
}

// "np.float32(1.5)"
std::optional<std::string> scalar_text(const Python& python, Object object,
                                       const cpython::Type& type) {
  std::string_view name = last_part(type.name);
  if (name == "bool_") name = "bool";
  const DType dtype = DType::named(name);
  if (dtype.size == 0) return std::nullopt;
  const auto value =
      python.memory.read_array<std::byte>(object + python.layout.object.header_size, dtype.size);
  return fmt::format("np.{}({})", name, element_text(dtype, value));
}

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  std::optional<View> view_of(Object object, const cpython::Type& type) override {
    if (!type.derives_from("numpy.ndarray")) return std::nullopt;
    View view = read_ndarray(values_.types().python(), object, type);
    find_owner(object, view);
    return view;
  }

  std::optional<View> read_array(ArrayHandle array) override {
    if (array.type != kOwner) return std::nullopt;
    const Object object(array.address);
    auto view = view_of(object, values_.types().of(object));
    if (!view) throw ReadError(object, "a freed array");
    return view;
  }

  std::optional<std::string> text_of(Object object, const cpython::Type& type) override {
    if (!type.derives_from("numpy.generic")) return std::nullopt;
    return scalar_text(values_.types().python(), object, type);
  }

 private:
  // An array with no base owns its memory. NumPy mostly makes that array the base of each view.
  void find_owner(Object object, View& view) {
    constexpr int kMostBases = 8;
    const Python& python = values_.types().python();
    for (int i = 0; i < kMostBases; ++i) {
      const Object base = cpython::read_body<NumpyArray>(python, object).base;
      if (!base) {
        view.owner = {kOwner, object};
        view.owner_marks = {object + python.layout.object.header_size};  // its pointer to the data
        return;
      }
      try {
        if (!values_.types().of(base).derives_from(kOwner)) return;
      } catch (const ReadError& error) {
        log::failure("read the base of an array", error);
        return;
      }
      object = base;
    }
  }

  Values& values_;
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.make_reader = new_reader<Reader>;
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::numpy

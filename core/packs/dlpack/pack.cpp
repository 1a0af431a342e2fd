// DLPack's tensors: the C structures, and the capsules that hold them in Python.

#include "packs/pack.h"

#include <array>

#include "inspect/cpython/objects.h"
#include "packs/dlpack/dlpack.h"

namespace pyext::dlpack {
namespace {

// Where the DLTensor is within a DLManagedTensorVersioned.
constexpr uint64_t kVersionedTensorOffset = 32;

ValueContent tensor_value(Values& values, Bytes bytes) {
  return to_view(values.memory(), leading<DLTensor>(bytes));
}

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  // A consumer renames the capsule, after which the tensor is no longer the capsule's to show.
  std::optional<tensor::View> view_of(cpython::Object object, const cpython::Type& type) override {
    if (!type.derives_from("PyCapsule")) return std::nullopt;
    const auto [pointer, name] =
        cpython::read_body<std::array<Address, 2>>(values_.types().python(), object);
    const std::string text = name ? values_.memory().read_string(name, 32) : "";
    if (text != "dltensor" && text != "dltensor_versioned") return std::nullopt;
    return read_tensor(values_.memory(),
                       pointer + (text == "dltensor" ? 0 : kVersionedTensorOffset));
  }

 private:
  Values& values_;
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.make_reader = new_reader<Reader>;
  pack.printers = {{"DL(Managed)?Tensor", tensor_value},
                   {"DL(Managed)?Tensor \\*", pointed_tensor<0>},
                   {"DLManagedTensorVersioned \\*", pointed_tensor<kVersionedTensorOffset>}};
  pack.address_readers = {{"a DLTensor", pointed_tensor<0>}};
  return pack;
}

}  // namespace pyext::dlpack

// Apache TVM's tensors, which are DLPack tensors behind an object header.

#include "packs/pack.h"

#include "inspect/cpython/objects.h"
#include "packs/dlpack/dlpack.h"
#include "packs/tvm/steps.h"

namespace pyext::tvm {
namespace {

// Where the DLTensor is within one of TVM's tensor objects.
constexpr uint64_t kTensorOffset = 24;

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  std::optional<tensor::View> view_of(cpython::Object object, const cpython::Type& type) override {
    if (!type.derives_from("tvm_ffi.core.Tensor")) return std::nullopt;
    const auto handle = cpython::read_body<Address>(values_.types().python(), object);
    return dlpack::read_tensor(values_.memory(), handle + kTensorOffset, "tvm.Tensor");
  }

 private:
  Values& values_;
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.make_reader = new_reader<Reader>;
  pack.printers = {{"tvm::ffi::Tensor", dlpack::pointed_tensor<kTensorOffset>}};
  pack.routine_exceptions = {"tvm::ffi::EnvErrorAlreadySet"};
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::tvm

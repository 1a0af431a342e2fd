#include "packs/numpy/holdings.h"

#include "inspect/cpython/objects.h"
#include "inspect/tensor/view.h"

namespace pyext::numpy {
namespace {

constexpr std::string_view kArrayCategory = "array data";
constexpr heap::Noun kPlainArray{"array"};
constexpr heap::Noun kPartOfArray{"array", "which is a view of a larger one",
                                  "which are views of larger ones"};

constexpr int32_t kOwnsData = 4;  // among an array's flags

// An array that owns its data has it in one piece. pyext cannot index an array of objects, so no
// step leads to them.
void refer_to_items(Memory& memory, Address data, uint64_t count, heap::Holdings& holdings) {
  constexpr uint64_t kItemsPerRead = 8192;
  for (uint64_t first = 0; first < count; first += kItemsPerRead) {
    for (const cpython::Object item : memory.read_array<cpython::Object>(
             data + (first * kWord), std::min(kItemsPerRead, count - first)))
      holdings.refers_to(item, "");
  }
}

}  // namespace

ArrayHoldings::Size ArrayHoldings::size_of(cpython::Object object, const NumpyArray& array) {
  const cpython::Python& python = values_.types().python();
  if (array.rank < 0 || std::cmp_greater(array.rank, tensor::kMaxRank))
    throw ReadError(object, "an array of impossible rank");
  const auto shape =
      python.memory.read_array<int64_t>(array.shape, static_cast<size_t>(array.rank));
  tensor::check_shape(shape, object);
  uint64_t count = 1;
  for (const int64_t length : shape) count *= static_cast<uint64_t>(length);
  if (array.descriptor != last_descriptor_.address)
    last_descriptor_ = read_descriptor(python, array.descriptor);
  return {count, count * last_descriptor_.size, last_descriptor_.kind == 'O'};
}

bool ArrayHoldings::describes(const cpython::Type& type) {
  return type.derives_from(kArrayType);
}

void ArrayHoldings::describe(cpython::Object object, const cpython::Type& /*type*/,
                             heap::Holdings& holdings) {
  const cpython::Python& python = values_.types().python();
  const auto array = cpython::read_body<NumpyArray>(python, object);
  const Size size = size_of(object, array);
  holdings.refers_to(array.descriptor, "");
  holdings.refers_to(array.base, "");
  const cpython::Type* base = array.base ? &values_.types().of(array.base) : nullptr;
  if (base && describes(*base) && !(array.flags & kOwnsData)) {
    const auto whole = cpython::read_body<NumpyArray>(python, array.base);
    const bool is_part = size.bytes <= size_of(array.base, whole).bytes / 2;
    holdings.counts_as(is_part ? kPartOfArray : kPlainArray);
    return;
  }
  holdings.counts_as(kPlainArray);
  // Extensions lend their memory through a capsule, and only the array tells how large that is.
  const bool is_lent = base && base->name == "PyCapsule";
  if (!(array.flags & kOwnsData) && !is_lent) return;
  holdings.owns({.category = kArrayCategory, .start = array.data, .bytes = size.bytes});
  if (size.has_objects && !is_lent) refer_to_items(python.memory, array.data, size.count, holdings);
}

}  // namespace pyext::numpy

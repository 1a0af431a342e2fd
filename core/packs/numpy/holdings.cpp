#include "packs/numpy/holdings.h"

#include "inspect/cpython/objects.h"
#include "inspect/tensor/view.h"

namespace pyext::numpy {
namespace {

constexpr std::string_view kArrayCategory = "array data";
constexpr heap::Noun kPlainArray{"array"};
constexpr heap::Noun kPartOfArray{"array", "which is a view of a larger one",
                                  "which are views of larger ones"};

// What follows the object header in PyArrayObject.
struct ArrayFields {
  static constexpr int32_t kOwnsData = 4;

  Address data;
  int32_t rank;
  Address shape;
  Address strides;
  cpython::Object base;
  cpython::Object descriptor;
  int32_t flags;
};

// And in PyArray_Descr. NumPy 2 has moved the flags and the size of an item, and keeps the first
// flags at zero. The second ones are at most 16 bits wide.
struct DescriptorFields {
  cpython::Object scalar_type;
  char kind;
  char code;
  char byte_order;
  uint8_t old_flags;
  int32_t type_number;
  int32_t old_item_size;
  int32_t old_alignment;  // never 0, and in NumPy 2 the upper half of the flags
  int64_t item_size;

  uint64_t size_of_item() const {
    return static_cast<uint64_t>(old_alignment != 0 ? old_item_size : item_size);
  }
};

struct ArraySize {
  uint64_t count = 1;
  uint64_t bytes = 0;
  bool has_objects = false;
};

ArraySize size_of_array(const cpython::Python& python, cpython::Object object,
                        const ArrayFields& array) {
  if (array.rank < 0 || std::cmp_greater(array.rank, tensor::kMaxRank))
    throw ReadError(object, "an array of impossible rank");
  const auto shape =
      python.memory.read_array<int64_t>(array.shape, static_cast<size_t>(array.rank));
  tensor::check_shape(shape, object);
  ArraySize size;
  for (const int64_t length : shape) size.count *= static_cast<uint64_t>(length);
  const auto descriptor = cpython::read_body<DescriptorFields>(python, array.descriptor);
  size.bytes = size.count * descriptor.size_of_item();
  size.has_objects = descriptor.kind == 'O';
  return size;
}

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

bool ArrayHoldings::describes(const cpython::Type& type) {
  return type.derives_from("numpy.ndarray");
}

void ArrayHoldings::describe(cpython::Object object, const cpython::Type& /*type*/,
                             heap::Holdings& holdings) {
  const cpython::Python& python = values_.types().python();
  const auto array = cpython::read_body<ArrayFields>(python, object);
  const ArraySize size = size_of_array(python, object, array);
  holdings.refers_to(array.descriptor, "");
  holdings.refers_to(array.base, "");
  const cpython::Type* base = array.base ? &values_.types().of(array.base) : nullptr;
  if (base && describes(*base) && !(array.flags & ArrayFields::kOwnsData)) {
    const auto whole = cpython::read_body<ArrayFields>(python, array.base);
    const bool is_part = size.bytes <= size_of_array(python, array.base, whole).bytes / 2;
    holdings.counts_as(is_part ? kPartOfArray : kPlainArray);
    return;
  }
  holdings.counts_as(kPlainArray);
  // Extensions lend their memory through a capsule, and only the array tells how large that is.
  const bool is_lent = base && base->name == "PyCapsule";
  if (!(array.flags & ArrayFields::kOwnsData) && !is_lent) return;
  holdings.owns({.category = kArrayCategory, .start = array.data, .bytes = size.bytes});
  if (size.has_objects && !is_lent) refer_to_items(python.memory, array.data, size.count, holdings);
}

}  // namespace pyext::numpy

#include "packs/numpy/holdings.h"

#include <cstring>

#include "inspect/cpython/objects.h"
#include "inspect/tensor/view.h"

namespace pyext::numpy {
namespace {

constexpr std::string_view kArrayCategory = "array data";
constexpr heap::Noun kPlainArray{"array"};
constexpr heap::Noun kPartOfArray{"array", "which is a view of a larger one",
                                  "which are views of larger ones"};

constexpr int32_t kOwnsData = 4;  // among an array's flags

// Calls `visit` with the bytes of each item. An array that owns its data has it in one piece.
template <class Visit>
void for_each_item(Memory& memory, Address data, uint64_t count, uint64_t size, Visit visit) {
  const uint64_t per_read = std::max<uint64_t>(65'536 / size, 1);
  for (uint64_t first = 0; first < count; first += per_read) {
    const auto bytes = memory.read_array<std::byte>(data + (first * size),
                                                    std::min(per_read, count - first) * size);
    for (size_t at = 0; at < bytes.size(); at += size) visit(std::span(bytes).subspan(at, size));
  }
}

// A field of a structure need not be aligned.
uint64_t word_in(std::span<const std::byte> item, uint64_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, item.subspan(offset, kWord).data(), kWord);
  return word;
}

// Where an item of this type has objects: as itself, or in its fields and subarrays.
std::vector<uint64_t> offsets_of_objects(const cpython::Python& python, const Descriptor& type,
                                         int depth = 0) {
  constexpr int kDeepestField = 16;
  if (type.size < kWord) return {};
  if (type.kind == 'O') return {0};
  if (depth > kDeepestField) throw ReadError(type.address, "a dtype that is nested too deeply");
  std::vector<uint64_t> offsets;
  const auto add = [&](const std::vector<uint64_t>& inner, uint64_t start) {
    for (const uint64_t offset : inner) {
      if (start > type.size || start + offset + kWord > type.size ||
          offsets.size() > type.size / kWord)
        throw ReadError(type.address, "a damaged dtype");
      offsets.push_back(start + offset);
    }
  };
  if (type.names) {
    for (const StructureField& field : fields_of(python, type))
      add(offsets_of_objects(python, field.type, depth + 1), field.offset);
  } else if (type.base) {
    const Descriptor element = read_descriptor(python, type.base);
    const std::vector<uint64_t> inner = offsets_of_objects(python, element, depth + 1);
    for (uint64_t at = 0; !inner.empty() && at < type.size; at += element.size) add(inner, at);
  }
  return offsets;
}

// Most strings of a StringDType lie in its arena. One that has outgrown its place there is on the
// heap: its item then has two flags, and the string's address and size.
void own_strings(const cpython::Python& python, const Descriptor& type, Address data,
                 uint64_t count, heap::Holdings& holdings) {
  constexpr uint64_t kOnHeap = 0x30;
  if (type.size != 2 * kWord) throw ReadError(type.address, "strings of an unknown layout");
  const StringDescriptor strings = read_string_descriptor(python, type);
  holdings.owns({.category = kArrayCategory, .start = strings.arena, .bytes = strings.arena_size});
  for_each_item(python.memory, data, count, type.size, [&](std::span<const std::byte> item) {
    const uint64_t size_and_flags = word_in(item, kWord);
    if (((size_and_flags >> 56) & kOnHeap) != kOnHeap) return;
    holdings.owns({.category = kArrayCategory,
                   .start = Address(word_in(item, 0)),
                   .bytes = size_and_flags << 8 >> 8});
  });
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
  if (array.descriptor != last_descriptor_.address) {
    Descriptor type = read_descriptor(python, array.descriptor);
    object_offsets_ = offsets_of_objects(python, type);
    last_descriptor_ = std::move(type);
  }
  return {count, count * last_descriptor_.size};
}

// pyext cannot index an array of objects, so no step leads to them.
void ArrayHoldings::describe_items(Address data, uint64_t count, heap::Holdings& holdings) {
  const cpython::Python& python = values_.types().python();
  const Descriptor& type = last_descriptor_;
  if (type.kind == 'T' && type.is_numpys) own_strings(python, type, data, count, holdings);
  if (object_offsets_.empty()) return;
  for_each_item(python.memory, data, count, type.size, [&](std::span<const std::byte> item) {
    for (const uint64_t offset : object_offsets_)
      holdings.refers_to(cpython::Object(Address(word_in(item, offset))), "");
  });
}

// Its scalars, dtypes, ufuncs and random generators.
bool ArrayHoldings::allocates_little(const cpython::Type& type) {
  return type.native_bases.front().starts_with("numpy.");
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
  if (!is_lent) describe_items(array.data, size.count, holdings);
}

}  // namespace pyext::numpy

#include "packs/numpy/descriptor.h"

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"

namespace pyext::numpy {
namespace {

using cpython::Object;

// What follows the object header of a PyArray_Descr. Its start is the same in NumPy 1 and 2.
struct DescriptorStart {
  Object scalar_type;
  char kind;
  char code;
  char byte_order;
  uint8_t flags_of_1;
  int32_t number;
};
struct DescriptorOf1 {
  DescriptorStart start;
  int32_t size;
  int32_t alignment;
  Address subarray;
  Object fields;
  Object names;
  Address functions;
  Object metadata;
  Address native_metadata;
  int64_t hash;
};
struct DescriptorOf2 {
  DescriptorStart start;
  uint64_t flags;
  int64_t size;
  int64_t alignment;
  std::array<Address, 4> others;
};
// In NumPy 2, one of these follows.
struct LegacyTail {
  Address subarray;
  Object fields;
  Object names;
  Address native_metadata;
};
struct StringTail {
  Object missing_value;
  uint8_t coerces;
  std::array<Address, 4> texts;
  Address allocator;
};

constexpr uint64_t kAlignedStructure = 0x80;
constexpr int32_t kFirstForeignType = 256;
constexpr int32_t kStringType = 2056;
constexpr uint64_t kUnitInMetadata = 4 * kWord;  // after an NpyAuxData
constexpr uint64_t kArenaInAllocator = 5 * kWord;

// The class numpy.dtype tells the two apart by its size.
bool is_of_numpy_1(const cpython::Python& python, Object descriptor) {
  constexpr int kMostBases = 8;
  const auto& layout = python.layout;
  Object type = cpython::type_of(python, descriptor);
  for (int i = 0; type && i < kMostBases; ++i, type = python.read(type, layout.type.base)) {
    if (cpython::name_of_type(python, type) != "numpy.dtype") continue;
    return static_cast<uint64_t>(python.read(type, layout.type.basic_size)) ==
           layout.object.header_size + sizeof(DescriptorOf1);
  }
  throw ReadError(descriptor, "not a dtype");
}

template <class Tail>
Tail read_tail(const cpython::Python& python, Object descriptor) {
  return python.memory.read<Tail>(descriptor + python.layout.object.header_size +
                                  sizeof(DescriptorOf2));
}

LegacyTail read_sizes(const cpython::Python& python, Descriptor& type) {
  if (is_of_numpy_1(python, type.address)) {
    const auto body = cpython::read_body<DescriptorOf1>(python, type.address);
    type.size = static_cast<uint64_t>(body.size);
    type.alignment = static_cast<uint64_t>(body.alignment);
    type.is_aligned = (body.start.flags_of_1 & kAlignedStructure) != 0;
    return {body.subarray, body.fields, body.names, body.native_metadata};
  }
  const auto body = cpython::read_body<DescriptorOf2>(python, type.address);
  type.size = static_cast<uint64_t>(body.size);
  type.alignment = static_cast<uint64_t>(body.alignment);
  type.is_aligned = (body.flags & kAlignedStructure) != 0;
  return type.is_numpys && type.kind != 'T' ? read_tail<LegacyTail>(python, type.address)
                                            : LegacyTail{};
}

}  // namespace

tensor::DType Descriptor::number_type() const {
  // Types from other packages reuse NumPy's codes.
  const auto by_code = is_numpys ? tensor::DType::from_code(code) : std::nullopt;
  return by_code.value_or(tensor::DType::named(scalar.substr(scalar.rfind('.') + 1)));
}

Descriptor read_descriptor(const cpython::Python& python, Object object) {
  const auto start = cpython::read_body<DescriptorStart>(python, object);
  Descriptor type{object, cpython::name_of_type(python, start.scalar_type), start.kind, start.code,
                  start.byte_order};
  type.is_numpys =
      (start.number >= 0 && start.number < kFirstForeignType) || start.number == kStringType;
  const LegacyTail tail = read_sizes(python, type);
  if (type.size > INT32_MAX) throw ReadError(object, "a dtype of impossible size");
  if ((type.kind == 'M' || type.kind == 'm') && tail.native_metadata)
    type.unit = python.memory.read<TimeUnit>(tail.native_metadata + kUnitInMetadata);
  type.names = tail.names;
  type.fields = tail.fields;
  if (tail.subarray) {
    const auto [base, shape] = python.memory.read<std::array<Object, 2>>(tail.subarray);
    type.base = base;
    type.shape = shape;
  }
  return type;
}

std::vector<StructureField> fields_of(const cpython::Python& python, const Descriptor& structure) {
  constexpr size_t kMostFields = 1024;
  const auto by_name = cpython::Dict::of(python, structure.fields);
  std::vector<StructureField> fields;
  for (const Object name : cpython::sequence_items(python, structure.names, kMostFields)) {
    const Object entry = by_name.get(cpython::read_str(python, name));
    const auto parts = entry ? cpython::sequence_items(python, entry, 3) : std::vector<Object>();
    if (parts.size() < 2) throw ReadError(structure.address, "a damaged dtype");
    fields.push_back({name, parts.size() > 2 ? parts[2] : Object(),
                      read_descriptor(python, parts[0]),
                      cpython::read_unsigned(python, parts[1]).value_or(0)});
  }
  return fields;
}

StringDescriptor read_string_descriptor(const cpython::Python& python, const Descriptor& type) {
  const auto tail = read_tail<StringTail>(python, type.address);
  if (!tail.allocator) return {tail.missing_value, tail.coerces != 0};
  const Address arena = tail.allocator + kArenaInAllocator;  // which follows its size
  return {tail.missing_value, tail.coerces != 0, python.memory.read<Address>(arena),
          python.memory.read<uint64_t>(arena - kWord)};
}

}  // namespace pyext::numpy

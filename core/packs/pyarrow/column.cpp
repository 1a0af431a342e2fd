#include "packs/pyarrow/column.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/literals.h"
#include "inspect/cpython/objects.h"
#include "packs/pyarrow/structures.h"
#include "platform/runtime/rtti.h"

namespace pyext::pyarrow {
namespace {

using libstdcxx::SharedPointer;
using libstdcxx::StdVector;

struct ArrowType {
  std::string_view cxx_name;
  std::string_view name;
  std::string_view number;
};
constexpr auto kArrowTypes = std::to_array<ArrowType>({
    {"arrow::StringType", "string", ""},
    {"arrow::LargeStringType", "large_string", ""},
    {"arrow::BooleanType", "bool", "bool"},
    {"arrow::HalfFloatType", "halffloat", "float16"},
    {"arrow::FloatType", "float", "float32"},
    {"arrow::DoubleType", "double", "float64"},
    {"arrow::Int8Type", "int8", "int8"},
    {"arrow::Int16Type", "int16", "int16"},
    {"arrow::Int32Type", "int32", "int32"},
    {"arrow::Int64Type", "int64", "int64"},
    {"arrow::UInt8Type", "uint8", "uint8"},
    {"arrow::UInt16Type", "uint16", "uint16"},
    {"arrow::UInt32Type", "uint32", "uint32"},
    {"arrow::UInt64Type", "uint64", "uint64"},
});

std::vector<Address> buffers_of(Memory& memory, Rtti& rtti, const ArrayData& data) {
  constexpr size_t kMostBuffers = 3;
  std::vector<Address> buffers;
  for (const Address buffer : objects_in(memory, data.buffers, kMostBuffers)) {
    if (buffer && !rtti.type_of(buffer).is_a("arrow::Buffer"))
      throw ReadError(buffer, "not a buffer of Arrow");
    buffers.push_back(buffer ? memory.read<ArrowBuffer>(buffer).data : Address());
  }
  buffers.resize(kMostBuffers);
  return buffers;
}

}  // namespace

// The Cython class has a shared pointer, and then the same as a plain one.
Address native_object(const cpython::Python& python, cpython::Object object) {
  const auto words = cpython::read_body<std::array<Address, 5>>(python, object);
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    if (words.at(i) && words.at(i) == words.at(i + 2)) return words.at(i);
  }
  throw ReadError(object, "an Arrow object of an unknown layout");
}

std::vector<Address> objects_in(Memory& memory, const StdVector& vector, size_t limit) {
  const auto pointers =
      memory.read_array<SharedPointer>(vector.begin, vector.size(sizeof(SharedPointer), limit));
  std::vector<Address> objects(pointers.size());
  std::ranges::transform(pointers, objects.begin(), &SharedPointer::object);
  return objects;
}

Column::Column(Memory& memory, Address chunked_array) : memory_(memory) {
  constexpr size_t kMostChunks = 100'000;
  Rtti rtti(memory_);
  const auto column = memory_.read<ChunkedArray>(chunked_array);
  const DynamicType& type = rtti.type_of(column.type.object);
  if (!type.is_a("arrow::DataType") || column.length > INT64_MAX / 16)
    throw ReadError(chunked_array, "an Arrow array of an unknown layout");
  size_ = column.length;
  const auto* known = std::ranges::find(kArrowTypes, type.name, &ArrowType::cxx_name);
  if (known == kArrowTypes.end()) return;
  type_name_ = known->name;
  number_ = tensor::DType::named(known->number);
  uint64_t end = 0;
  for (const Address array : objects_in(memory_, column.chunks, kMostChunks)) {
    const auto data = memory_.read<ArrayData>(memory_.read<Address>(array + kWord));
    end += data.length;
    std::vector<Address> buffers = buffers_of(memory_, rtti, data);
    chunks_.push_back(
        {end, data.length, data.offset, buffers[0] && data.null_count != 0, std::move(buffers)});
  }
  if (end != size_) throw ReadError(chunked_array, "an Arrow array whose pieces do not add up");
}

bool Column::bit(Address bits, uint64_t index) const {
  return ((memory_.read<uint8_t>(bits + (index / 8)) >> (index % 8)) & 1) != 0;
}

std::string Column::string_at(const Chunk& chunk, uint64_t index) const {
  constexpr uint64_t kLongest = 2000;
  const auto edge = [&](uint64_t at) -> uint64_t {
    return type_name_ == "string" ? memory_.read<uint32_t>(chunk.buffers[1] + (at * 4))
                                  : memory_.read<uint64_t>(chunk.buffers[1] + (at * 8));
  };
  const uint64_t size = edge(index + 1) - edge(index);
  const auto bytes =
      memory_.read_array<char>(chunk.buffers[2] + edge(index), std::min(size, kLongest));
  std::string text = cpython::str_literal(cpython::code_points_of({bytes.data(), bytes.size()}));
  return size > kLongest ? text.insert(text.size() - 1, "…") : text;
}

std::optional<std::string> Column::text(uint64_t position) const {
  const auto chunk = std::ranges::upper_bound(chunks_, position, {}, &Chunk::end);
  if (chunk == chunks_.end()) throw ReadError(Address(position), "past the end of an Arrow array");
  const uint64_t index = chunk->offset + position - (chunk->end - chunk->size);
  if (chunk->may_miss && !bit(chunk->buffers[0], index)) return std::nullopt;
  if (number_.size == 0) return string_at(*chunk, index);
  if (type_name_ == "bool") return bit(chunk->buffers[1], index) ? "True" : "False";
  return element_text(number_, memory_.read_array<std::byte>(
                                   chunk->buffers[1] + (index * number_.size), number_.size));
}

std::optional<tensor::View> Column::as_numbers() const {
  if (number_.size == 0 || type_name_ == "bool" || chunks_.size() != 1 || chunks_[0].may_miss)
    return std::nullopt;
  return tensor::View{.dtype = number_,
                      .device = "",
                      .shape = {static_cast<int64_t>(size_)},
                      .data = chunks_[0].buffers[1] + (chunks_[0].offset * number_.size),
                      .strides = {static_cast<int64_t>(number_.size)}};
}

std::string Column::why_no_numbers() const {
  if (number_.size == 0 || type_name_ == "bool") return "its dtype is " + type_name_;
  return "Arrow holds it in pieces or with missing values";
}

}  // namespace pyext::pyarrow

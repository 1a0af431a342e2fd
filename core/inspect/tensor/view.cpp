#include "inspect/tensor/view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "platform/memory/memory.h"

namespace pyext::tensor {

uint64_t View::count() const {
  uint64_t product = 1;
  for (const int64_t size : shape) product *= static_cast<uint64_t>(size);
  return product;
}

bool View::is_contiguous() const {
  const std::vector<int64_t> plain = contiguous_strides(shape, dtype.size);
  for (size_t i = 0; i < strides.size(); ++i) {
    if (shape[i] > 1 && strides[i] != plain[i]) return count() == 0;
  }
  return true;
}

void View::require_values() const {
  if (!has_values()) throw Error("this {} has no values to read: {}.", kind, why_no_values);
}

void check_shape(std::span<const int64_t> shape, Address source) {
  int64_t product = 16;  // the largest element
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product)) {
      throw ReadError(source, "an impossible shape");
    }
  }
}

std::vector<int64_t> contiguous_strides(std::span<const int64_t> shape, size_t element_size) {
  std::vector<int64_t> strides(shape.size());
  auto stride = static_cast<int64_t>(element_size);
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride *= shape[i];
  }
  return strides;
}

std::vector<int64_t> in_bytes(std::vector<int64_t> strides, size_t element_size) {
  for (int64_t& stride : strides) {
    stride = static_cast<int64_t>(static_cast<uint64_t>(stride) * element_size);
  }
  return strides;
}

std::optional<AddressRange> range_of_elements(const View& view) {
  if (!view.has_shape || !view.has_values() || view.count() == 0 ||
      view.strides.size() != view.shape.size())
    return std::nullopt;
  AddressRange range{view.data, view.data + view.dtype.size};
  for (size_t i = 0; i < view.shape.size(); ++i) {
    Address& edge = view.strides[i] < 0 ? range.start : range.end;
    edge =
        edge + (static_cast<uint64_t>(view.shape[i] - 1) * static_cast<uint64_t>(view.strides[i]));
  }
  return range;
}

std::vector<int64_t> unravel(uint64_t position, std::span<const int64_t> shape) {
  std::vector<int64_t> index(shape.size());
  for (size_t i = shape.size(); i-- > 0;) {
    const auto size = static_cast<uint64_t>(shape[i]);
    index[i] = static_cast<int64_t>(position % size);
    position /= size;
  }
  return index;
}

std::string index_text(std::span<const int64_t> numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ", "));
}

}  // namespace pyext::tensor

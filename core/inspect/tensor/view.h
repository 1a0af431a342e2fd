#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/stack/array_handle.h"
#include "inspect/tensor/dtype.h"
#include "platform/memory/address.h"
#include "platform/memory/memory.h"

namespace pyext::tensor {

inline constexpr size_t kMaxRank = 64;

// Reasons for having no values that all kinds of array share.
inline constexpr std::string_view kOpaqueType = "pyext cannot decode this dtype";

class Properties;  // properties.h

// A strided array in the target: a tensor or an array of any library, or a buffer.
struct View {
  std::string kind;  // the name of its type, such as "memoryview"
  DType dtype;
  std::string device = "cpu";
  bool on_gpu = false;    // so its elements are read through the debugger
  bool has_shape = true;  // false for one that is symbolic or ragged, or for no tensor at all
  std::vector<int64_t> shape;

  // Why the elements cannot be shown, to follow "no values, as". The rest is valid if this is
  // empty.
  std::string why_no_values;
  Address data;                        // of the element at index 0 in every dimension
  std::vector<int64_t> strides;        // in bytes
  bool starts_within_storage = false;  // as a slice does, and not at the start of an allocation
  bool big_endian = false;
  bool conjugate = false;  // still to be applied to what is in memory
  bool negative = false;   // likewise; it inverts a boolean

  // Whether `data` and `strides` are just what the library would give. They can be so without
  // values, and for some slices they only lead to the right elements.
  bool has_exact_layout = true;
  // How its library spells the shape and the like. Null for the plain way; may end with the stop.
  const Properties* properties = nullptr;

  // The object that owns the memory, if that is known. As an array it covers all that memory, and
  // once it is freed, reading it fails.
  ArrayHandle owner;
  // Words that change only once the owner has let the memory go, the most telling first; or null.
  std::array<Address, 2> owner_marks{};

  // Booleans of the same shape, true for each element that has no value. Null if all have one.
  std::shared_ptr<const View> mask;

  bool requires_grad = false;
  std::string grad_fn;
  Address node;  // that grad_fn
  ArrayHandle grad;

  bool has_values() const { return why_no_values.empty(); }
  uint64_t count() const;
  bool is_contiguous() const;
  // Throws an Error that gives why_no_values.
  void require_values() const;
};

// Checks a shape that was read from the target at `source`. Throws ReadError if it cannot be one.
void check_shape(std::span<const int64_t> shape, Address source);

// Strides in bytes for elements in row-major order.
std::vector<int64_t> contiguous_strides(std::span<const int64_t> shape, size_t element_size);
// Strides in elements, as bytes. A product that overflows wraps, and then reads no valid memory.
std::vector<int64_t> in_bytes(std::vector<int64_t> strides, size_t element_size);

// From the lowest element to the end of the highest. Nothing if there are no values.
std::optional<AddressRange> range_of_elements(const View& view);

// The index in each dimension of the element at a position in row-major order.
std::vector<int64_t> unravel(uint64_t position, std::span<const int64_t> shape);

// "[2, 3]".
std::string index_text(std::span<const int64_t> numbers);

// What Python gives for `view[subscript]`, with integers, slices, "..." and None. Throws an Error
// that says what is wrong with the subscript.
View slice(View view, std::string_view subscript);

}  // namespace pyext::tensor

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "platform/elf/cursor.h"

namespace pyext::tensor {

// How a binary floating-point format spends its bits and marks its special values.
struct FloatFormat {
  enum class Specials : uint8_t { kIeee, kNanIsAllOnes, kNanIsNegativeZero };

  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::kIeee;
};

struct DType {
  enum class Kind : uint8_t { kOpaque, kBool, kSigned, kUnsigned, kFloat, kComplex };

  std::string name;  // as array libraries spell it: "float32"
  Kind kind = Kind::kOpaque;
  size_t size = 0;     // in bytes; 0 if it is opaque
  FloatFormat format;  // of a float, or of each half of a complex

  // Opaque for a name that is not known.
  static DType named(std::string_view name);
  // From a code of Python's struct module, such as 'f'. 'F' and 'D' are the complex types.
  static std::optional<DType> from_code(char code);

  bool is_integer() const { return kind == Kind::kSigned || kind == Kind::kUnsigned; }
  bool can_be_nan() const { return kind == Kind::kFloat || kind == Kind::kComplex; }
  size_t part_size() const { return kind == Kind::kComplex ? size / 2 : size; }
};

// Each takes one little-endian element, or for float_value() one half of a complex.
double float_value(const DType& dtype, Bytes part);
// Exact for 64-bit integers too.
long double integer_value(const DType& dtype, Bytes element);
// For a complex, its magnitude.
double real_value(const DType& dtype, Bytes element);
std::string element_text(const DType& dtype, Bytes element);

// A value that came from, or is about, elements of this type, with no more digits than they have.
std::string float_text(const DType& dtype, double value);

}  // namespace pyext::tensor

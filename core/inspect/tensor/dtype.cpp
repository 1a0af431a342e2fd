#include "inspect/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "support/numbers.h"

namespace pyext::tensor {
namespace {

using Kind = DType::Kind;
using Specials = FloatFormat::Specials;

struct Known {
  std::string_view name;
  std::string_view codes;
  Kind kind;
  size_t size;
  FloatFormat format;
};

constexpr FloatFormat kHalf{5, 10, 15};
constexpr FloatFormat kSingle{8, 23, 127};
constexpr FloatFormat kDouble{11, 52, 1023};
constexpr FloatFormat kBrain{8, 7, 127};

constexpr auto kKnown = std::to_array<Known>({
    {"bool", "?", Kind::kBool, 1, {}},
    {"int8", "b", Kind::kSigned, 1, {}},
    {"int16", "h", Kind::kSigned, 2, {}},
    {"int32", "i", Kind::kSigned, 4, {}},
    {"int64", "lqn", Kind::kSigned, 8, {}},
    {"uint8", "B", Kind::kUnsigned, 1, {}},
    {"uint16", "H", Kind::kUnsigned, 2, {}},
    {"uint32", "I", Kind::kUnsigned, 4, {}},
    {"uint64", "LQN", Kind::kUnsigned, 8, {}},
    {"float16", "e", Kind::kFloat, 2, kHalf},
    {"float32", "f", Kind::kFloat, 4, kSingle},
    {"float64", "d", Kind::kFloat, 8, kDouble},
    {"bfloat16", "", Kind::kFloat, 2, kBrain},
    {"complex32", "", Kind::kComplex, 4, kHalf},
    {"bcomplex32", "", Kind::kComplex, 4, kBrain},
    {"complex64", "F", Kind::kComplex, 8, kSingle},
    {"complex128", "D", Kind::kComplex, 16, kDouble},
    {"float8_e5m2", "", Kind::kFloat, 1, {5, 2, 15}},
    {"float8_e4m3", "", Kind::kFloat, 1, {4, 3, 7}},
    {"float8_e3m4", "", Kind::kFloat, 1, {3, 4, 3}},
    {"float8_e4m3fn", "", Kind::kFloat, 1, {4, 3, 7, Specials::kNanIsAllOnes}},
    {"float8_e8m0fnu", "", Kind::kFloat, 1, {8, 0, 127, Specials::kNanIsAllOnes}},
    {"float8_e5m2fnuz", "", Kind::kFloat, 1, {5, 2, 16, Specials::kNanIsNegativeZero}},
    {"float8_e4m3fnuz", "", Kind::kFloat, 1, {4, 3, 8, Specials::kNanIsNegativeZero}},
    {"float8_e4m3b11fnuz", "", Kind::kFloat, 1, {4, 3, 11, Specials::kNanIsNegativeZero}},
});

DType from_known(const Known& known) {
  return {std::string(known.name), known.kind, known.size, known.format};
}

uint64_t bits_of(Bytes bytes) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data(), std::min(bytes.size(), sizeof bits));
  return bits;
}

double small_float(const FloatFormat& format, uint64_t bits) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const uint64_t sign = uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
  const uint64_t one = uint64_t{1} << format.mantissa_bits;
  const uint64_t magnitude = bits & (sign - 1);
  const uint64_t mantissa = magnitude & (one - 1);
  const auto exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  if (format.specials == Specials::kNanIsAllOnes && magnitude == sign - 1) return kNan;
  if (format.specials == Specials::kNanIsNegativeZero && bits == sign) return kNan;

  double value = 0;
  if (format.specials == Specials::kIeee && exponent == (1 << format.exponent_bits) - 1) {
    value = mantissa == 0 ? std::numeric_limits<double>::infinity() : kNan;
  } else {
    // A format with no mantissa has no subnormal numbers, and no zero.
    const bool subnormal = exponent == 0 && format.mantissa_bits > 0;
    const int scale = (subnormal ? 1 : exponent) - format.bias - format.mantissa_bits;
    value = static_cast<double>(subnormal ? mantissa : mantissa + one) *
            std::bit_cast<double>(static_cast<uint64_t>(scale + 1023) << 52);
  }
  return bits & sign ? -value : value;
}

}  // namespace

DType DType::named(std::string_view name) {
  const auto* found = std::ranges::find(kKnown, name, &Known::name);
  return found == kKnown.end() ? DType{std::string(name)} : from_known(*found);
}

std::optional<DType> DType::from_code(char code) {
  for (const Known& known : kKnown) {
    if (known.codes.find(code) != std::string_view::npos) return from_known(known);
  }
  return std::nullopt;
}

double float_value(const DType& dtype, Bytes part) {
  const uint64_t bits = bits_of(part);
  if (part.size() == sizeof(double)) return std::bit_cast<double>(bits);
  if (part.size() == sizeof(float)) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return small_float(dtype.format, bits);
}

long double integer_value(const DType& dtype, Bytes element) {
  const uint64_t bits = bits_of(element);
  if (dtype.kind == Kind::kBool) return bits != 0;
  if (dtype.kind == Kind::kUnsigned) return static_cast<long double>(bits);
  const size_t unused = 64 - (8 * element.size());
  return static_cast<long double>(static_cast<int64_t>(bits << unused) >> unused);
}

double real_value(const DType& dtype, Bytes element) {
  if (dtype.kind == Kind::kFloat) return float_value(dtype, element);
  if (dtype.kind != Kind::kComplex) return static_cast<double>(integer_value(dtype, element));
  const double real = float_value(dtype, element.first(dtype.part_size()));
  const double imaginary = float_value(dtype, element.last(dtype.part_size()));
  // hypot() lets an infinity hide a NaN.
  return std::isnan(real) || std::isnan(imaginary) ? std::nan("") : std::hypot(real, imaginary);
}

std::string float_text(const DType& dtype, double value) {
  if (dtype.part_size() == sizeof(double)) return float_repr(value);
  // Five digits tell any two numbers of 16 bits apart.
  return float_repr(dtype.part_size() == sizeof(float)
                        ? fmt::format("{}", static_cast<float>(value))
                        : fmt::format("{:.5g}", value));
}

std::string element_text(const DType& dtype, Bytes element) {
  if (dtype.kind == Kind::kBool) return bits_of(element) != 0 ? "True" : "False";
  if (dtype.is_integer()) return fmt::format("{:.0f}", integer_value(dtype, element));
  const auto part = [&](Bytes bytes) { return float_text(dtype, float_value(dtype, bytes)); };
  if (dtype.kind == Kind::kFloat) return part(element);
  const std::string imaginary = part(element.last(dtype.part_size()));
  return fmt::format("{}{}{}j", part(element.first(dtype.part_size())),
                     imaginary.starts_with('-') ? "" : "+", imaginary);
}

}  // namespace pyext::tensor

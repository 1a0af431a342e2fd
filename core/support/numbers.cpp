#include "support/numbers.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

namespace pyext {
namespace {

// fmt chooses the same digits as Python, and turns to an exponent at the same sizes.
std::string shortest(double value) {
  return std::isnan(value) ? "nan" : fmt::format("{}", value);
}

}  // namespace

std::string float_repr(double value) {
  const std::string text = shortest(value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string float_repr(const std::string& digits) {
  double value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return float_repr(value);
}

std::string complex_repr(double real, double imaginary) {
  std::string tail = shortest(imaginary) + "j";
  if (real == 0 && !std::signbit(real)) return tail;
  return fmt::format("({}{}{})", shortest(real), tail.starts_with('-') ? "" : "+", tail);
}

}  // namespace pyext

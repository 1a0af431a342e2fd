#include "packs/numpy/float_style.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "inspect/tensor/dtype.h"
#include "platform/arch/architecture.h"
#include "support/text.h"

namespace pyext::numpy {
namespace {

struct ShortestDigits {
  long double value = 0;
  std::string scientific;  // such as "-1.5e+03"
};

template <class Float>
ShortestDigits digits_of(Bytes bytes) {
  Float value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  std::array<char, 64> text{};
  char* end = std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific).ptr;
  return {value, {text.data(), end}};
}

// C++20 has no such type, so this tries more and more digits.
ShortestDigits digits_of_half(Bytes bytes) {
  static const tensor::DType kHalf = tensor::DType::named("float16");
  const auto value_of = [](int bits) {
    const auto narrow = static_cast<uint16_t>(bits);
    return tensor::float_value(kHalf, std::as_bytes(std::span(&narrow, 1)));
  };
  const double value = tensor::float_value(kHalf, bytes);
  if (value == 0 || !std::isfinite(value)) return {value, fmt::format("{:.0e}", value)};
  const int bits = std::to_integer<int>(bytes[0]) | ((std::to_integer<int>(bytes[1]) & 0x7f) << 8);
  const double size = std::abs(value);
  const double low = (size + value_of(bits - 1)) / 2;
  const double high = (size + std::min(value_of(bits + 1), 65'536.0)) / 2;
  for (int decimals = 0;; ++decimals) {
    // Just above a power of two the room is twice that below, so the farther number may fit.
    const double step = std::pow(10.0, std::floor(std::log10(size)) - decimals);
    for (const double candidate : {size, size + (step / 2)}) {
      const std::string text = fmt::format("{:.{}e}", candidate, decimals);
      double read = 0;
      std::from_chars(text.data(), text.data() + text.size(), read);
      // A tie is rounded to the even neighbour.
      if (bits % 2 == 0 ? low <= read && read <= high : low < read && read < high)
        return {value, (value < 0 ? "-" : "") + text};
    }
  }
}

// "-1.5e+03" gives "-1500".
std::string positional(std::string_view scientific) {
  const std::string sign = scientific.starts_with('-') ? "-" : "";
  const size_t mark = scientific.find('e');
  std::string digits(scientific.substr(sign.size(), mark - sign.size()));
  std::erase(digits, '.');
  const auto exponent =
      static_cast<size_t>(parse_unsigned(scientific.substr(mark + 2)).value_or(0));
  if (scientific[mark + 1] == '-') return sign + "0." + std::string(exponent - 1, '0') + digits;
  if (digits.size() > exponent + 1) return sign + digits.insert(exponent + 1, ".");
  return sign + digits + std::string(exponent + 1 - digits.size(), '0');
}

}  // namespace

FloatStyle::FloatStyle(Process& process, bool has_early_exponents)
    : reads_long_double_(&process.architecture() == &host_architecture()),
      has_early_exponents_(has_early_exponents) {}

std::optional<std::string> FloatStyle::without_point(Bytes value) const {
  ShortestDigits digits;
  long double limit = 1e16L;
  if (value.size() == 2) {
    digits = digits_of_half(value);
    if (has_early_exponents_) limit = 1e3L;
  } else if (value.size() == sizeof(float)) {
    digits = digits_of<float>(value);
    if (has_early_exponents_) limit = 1e6L;
  } else if (value.size() == sizeof(double)) {
    digits = digits_of<double>(value);
  } else if (reads_long_double_ && value.size() == sizeof(long double)) {
    digits = digits_of<long double>(value);
  } else {
    return std::nullopt;
  }
  if (std::isnan(digits.value)) return "nan";
  const long double size = std::abs(digits.value);
  const bool is_plain = size == 0 || (size >= 1e-4L && size < limit);
  return is_plain ? positional(digits.scientific) : digits.scientific;
}

std::optional<std::string> FloatStyle::real(Bytes value) const {
  auto text = without_point(value);
  if (text && text->find_first_of(".en") == std::string::npos) *text += ".0";
  return text;
}

std::optional<std::string> FloatStyle::complex(Bytes value) const {
  const auto first = without_point(value.first(value.size() / 2));
  const auto second = without_point(value.last(value.size() / 2));
  if (!first || !second) return std::nullopt;
  if (*first == "0") return *second + "j";
  return fmt::format("{}{}{}j", *first, second->starts_with('-') ? "" : "+", *second);
}

}  // namespace pyext::numpy

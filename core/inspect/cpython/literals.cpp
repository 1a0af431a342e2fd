#include "inspect/cpython/literals.h"

#include <algorithm>
#include <array>
#include <bit>

#include "support/interrupt.h"
#include "support/text.h"
#include "support/utf8.h"

namespace pyext::cpython {
namespace {

// As str.isprintable() decides.
bool is_printable(char32_t code) {
  return code == ' ' || is_visible(code);
}

std::string quoted(std::u32string_view text, bool ascii_only) {
  const auto has = [&](char32_t code) { return text.find(code) != std::u32string_view::npos; };
  const char32_t quote = has('\'') && !has('"') ? '"' : '\'';
  std::string out(1, static_cast<char>(quote));
  for (const char32_t code : text) {
    const size_t named = std::u32string_view(U"\t\n\r\\").find(code);
    const auto number = static_cast<uint32_t>(code);
    if (named != std::u32string_view::npos || code == quote) {
      out += '\\';
      out += code == quote ? static_cast<char>(quote) : std::string_view("tnr\\")[named];
    } else if (is_printable(code) && (code < 0x80 || !ascii_only)) {
      append_utf8(out, code);
    } else if (code < 0x100) {
      out += fmt::format("\\x{:02x}", number);
    } else {
      out += code < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
    }
  }
  return out + static_cast<char>(quote);
}

// A number in decimal: groups of nine digits, lowest first, followed by `zero_groups` of zeros.
struct Decimal {
  static constexpr uint64_t kGroup = 1'000'000'000;

  std::vector<uint64_t> groups{0};
  uint64_t zero_groups = 0;

  void multiply_add(uint64_t factor, uint64_t carry) {
    for (uint64_t& group : groups) {
      carry += group * factor;
      group = carry % kGroup;
      carry /= kGroup;
    }
    for (; carry > 0; carry /= kGroup) groups.push_back(carry % kGroup);
  }

  // Without the zero groups.
  std::string text() const {
    std::string digits = std::to_string(groups.back());
    for (size_t i = groups.size() - 1; i-- > 0;) digits += fmt::format("{:09}", groups[i]);
    return digits;
  }
};

// Takes time in proportion to the square of the number of digits.
Decimal to_decimal(std::span<const uint32_t> digits, uint64_t digit_bits) {
  Decimal number;
  for (size_t i = digits.size(); i-- > 0;) {
    check_interrupt();
    number.multiply_add(uint64_t{1} << digit_bits, digits[i]);
  }
  return number;
}

// Arithmetic that keeps only the highest groups, and always rounds in the same direction.
struct Rounding {
  size_t precision;
  bool upwards;

  Decimal product(const Decimal& a, const Decimal& b) const {
    Decimal result{std::vector<uint64_t>(a.groups.size() + b.groups.size()),
                   a.zero_groups + b.zero_groups};
    std::vector<uint64_t>& groups = result.groups;
    for (size_t i = 0; i < a.groups.size(); ++i) {
      check_interrupt();
      uint64_t carry = 0;
      for (size_t j = 0; j < b.groups.size(); ++j) {
        carry += groups[i + j] + (a.groups[i] * b.groups[j]);
        groups[i + j] = carry % Decimal::kGroup;
        carry /= Decimal::kGroup;
      }
      groups[i + b.groups.size()] = carry;
    }
    while (groups.size() > 1 && groups.back() == 0) groups.pop_back();
    if (groups.size() <= precision) return result;
    result.zero_groups += groups.size() - precision;
    groups.erase(groups.begin(), groups.end() - static_cast<ptrdiff_t>(precision));
    if (upwards) result.multiply_add(1, 1);
    return result;
  }

  Decimal times_power_of_two(const Decimal& number, uint64_t exponent) const {
    Decimal power{{1}};
    for (auto bit = static_cast<int>(std::bit_width(exponent)); bit-- > 0;) {
      power = product(power, power);
      if ((exponent >> bit) & 1) power.multiply_add(2, 0);
    }
    return product(number, power);
  }
};

// The first `count` decimal digits of a number whose highest binary digits are `top`, with
// `lower_bits` more below them. They are those that a lower and an upper bound have in common.
// Returns nothing for a number so close to a round one, such as 10**100_000, that the bounds
// differ.
std::optional<std::string> leading_digits(Decimal top, uint64_t lower_bits, size_t count) {
  const size_t precision = top.groups.size();
  const std::string low = Rounding{precision, false}.times_power_of_two(top, lower_bits).text();
  top.multiply_add(1, 1);
  const std::string high = Rounding{precision, true}.times_power_of_two(top, lower_bits).text();
  if (low.compare(0, count, high, 0, count) != 0) return std::nullopt;
  return low.substr(0, count);
}

}  // namespace

std::string str_literal(std::u32string_view text) {
  return quoted(text, false);
}

std::string bytes_literal(std::string_view bytes) {
  std::u32string codes;
  for (const char byte : bytes) codes += static_cast<unsigned char>(byte);
  return "b" + quoted(codes, true);
}

std::string integer_literal(const Python& python, Object integer, size_t length) {
  constexpr uint64_t kAlwaysConverted = 500;  // digits: about as many as Python's own repr takes
  constexpr uint64_t kMostConverted = 30'000;
  constexpr uint64_t kSpareBits = 128;
  const uint64_t bits = python.layout.integer.digit_bits;
  const uint64_t count = read_integer(python, integer, 0).digit_count;
  // A decimal digit is a little less than 10 / 3 bits.
  const uint64_t needed = (((length * 10 / 3) + kSpareBits) / bits) + 1;
  const bool whole = count <= std::min(std::max(kAlwaysConverted, 8 * needed), kMostConverted);
  if (whole || (needed < kMostConverted / 8 && count < UINT32_MAX)) {
    const Integer top = read_integer(python, integer, whole ? count : needed);
    const Decimal number = to_decimal(top.digits, bits);
    const auto digits =
        whole ? number.text() : leading_digits(number, (count - needed) * bits, length + 1);
    if (digits) return (top.negative ? "-" : "") + *digits;
  }
  return fmt::format("<int of about {} bits>", with_commas(count * bits));
}

std::u32string code_points_of(std::string_view text) {
  constexpr char32_t kEscapedByte = 0xdc00;
  std::u32string codes;
  while (!text.empty()) {
    const auto decoded = decode_utf8(text);
    codes += decoded ? decoded->code_point : kEscapedByte + static_cast<unsigned char>(text[0]);
    text.remove_prefix(decoded ? decoded->length : 1);
  }
  return codes;
}

}  // namespace pyext::cpython

#include "cpython/literals.h"

#include <algorithm>
#include <array>
#include <clocale>
#include <cwctype>

#include "base/interrupt.h"
#include "base/text.h"

namespace pyext::cpython {
namespace {

// The C library knows which code points are assigned. It calls these printable too, which Python
// does not: Unicode's format characters, its spaces but for ' ', and the private areas.
constexpr auto kInvisible = std::to_array<std::pair<char32_t, char32_t>>(
    {{0x7f, 0xa0},       {0xad, 0xad},       {0x600, 0x605},     {0x61c, 0x61c},
     {0x6dd, 0x6dd},     {0x70f, 0x70f},     {0x890, 0x891},     {0x8e2, 0x8e2},
     {0x1680, 0x1680},   {0x180e, 0x180e},   {0x2000, 0x200f},   {0x2028, 0x202f},
     {0x205f, 0x206f},   {0x3000, 0x3000},   {0xd800, 0xf8ff},   {0xfeff, 0xfeff},
     {0xfff9, 0xfffb},   {0x110bd, 0x110bd}, {0x110cd, 0x110cd}, {0x13430, 0x1343f},
     {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe007f}, {0xf0000, 0xffffffff}});

bool is_printable(char32_t code) {
  if (code < 0x7f) return code >= ' ';
  if (std::ranges::any_of(kInvisible,
                          [&](auto r) { return r.first <= code && code <= r.second; })) {
    return false;
  }
  static auto* const unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return !unicode || ::iswprint_l(code, unicode);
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

}  // namespace

std::string str_literal(std::u32string_view text) {
  return quoted(text, false);
}

std::string bytes_literal(std::string_view bytes) {
  std::u32string codes;
  for (const char byte : bytes) codes += static_cast<unsigned char>(byte);
  return "b" + quoted(codes, true);
}

std::string integer_literal(Integer integer, uint64_t digit_bits) {
  constexpr uint64_t kGroup = 1'000'000'000;
  std::vector<uint64_t> groups{0};  // of nine decimal digits, lowest first
  for (auto digit = integer.digits.rbegin(); digit != integer.digits.rend(); ++digit) {
    check_interrupt();
    uint64_t carry = *digit;
    for (uint64_t& group : groups) {
      carry += group << digit_bits;
      group = carry % kGroup;
      carry /= kGroup;
    }
    for (; carry > 0; carry /= kGroup) groups.push_back(carry % kGroup);
  }
  std::string text = fmt::format("{}{}", integer.negative ? "-" : "", groups.back());
  for (size_t i = groups.size() - 1; i-- > 0;) text += fmt::format("{:09}", groups[i]);
  return text;
}

}  // namespace pyext::cpython

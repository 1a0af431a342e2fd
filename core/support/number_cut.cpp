#include "support/number_cut.h"

#include <cctype>

#include "support/text.h"

namespace pyext {
namespace {

// Letters count, for the sake of exponents and of hexadecimal digits.
bool continues_number(std::string_view text, size_t at) {
  const auto c = static_cast<unsigned char>(text[at]);
  return std::isalnum(c) || c == '.' || c == '_' ||
         ((c == '-' || c == '+') && at > 0 && text[at - 1] == 'e');
}

}  // namespace

std::string shortened_between_numbers(std::string_view text, size_t limit) {
  constexpr std::string_view kMark = "…";
  std::string plain = shortened(text, limit);
  if (plain == text) return plain;
  const size_t cut = plain.size() - kMark.size();
  size_t start = cut;
  size_t end = cut;
  while (start > 0 && continues_number(text, start - 1)) --start;
  while (end < text.size() && continues_number(text, end)) ++end;
  if (end == cut || !std::isdigit(static_cast<unsigned char>(text[start]))) return plain;
  if (start > 0 && text[start - 1] == '-') --start;
  if (start == 0 && end == text.size()) return std::string(text);
  return std::string(text.substr(0, start)).append(kMark);
}

}  // namespace pyext

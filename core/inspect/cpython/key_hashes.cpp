#include "inspect/cpython/key_hashes.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "inspect/cpython/literals.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

constexpr size_t kDeepestTuple = 16;
constexpr size_t kLongestKey = 65'536;  // in characters, digits or items

class LiteralParser {
 public:
  LiteralParser(const Python& python, std::string_view text) : python_(python), rest_(text) {}

  std::optional<Hash> whole() {
    const auto hash = list(0);
    return rest_.empty() ? hash : std::nullopt;
  }

 private:
  bool take(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_ = trim(rest_.substr(token.size()));
    return true;
  }

  // One item, or with commas a tuple.
  std::optional<Hash> list(size_t depth) {
    std::vector<Hash> items;
    while (!rest_.empty() && !rest_.starts_with(')')) {
      const auto hash = item(depth);
      if (!hash) return std::nullopt;
      items.push_back(*hash);
      if (take(",")) continue;
      if (items.size() == 1) return hash;
      break;
    }
    return hash_of_tuple(python_, items);
  }

  std::optional<Hash> item(size_t depth) {
    if (take("(")) {
      const auto hash = depth < kDeepestTuple ? list(depth + 1) : std::nullopt;
      return take(")") ? hash : std::nullopt;
    }
    if (take("None")) return hash_of_none(python_);
    if (take("True")) return 1;
    if (take("False")) return 0;
    const bool is_bytes = take("b");
    if (!rest_.starts_with('"') && !rest_.starts_with('\'')) {
      return is_bytes ? std::nullopt : number();
    }
    const auto text = quoted();
    if (!text) return std::nullopt;
    return is_bytes ? hash_of_bytes(python_, std::string(text->begin(), text->end()))
                    : hash_of_str(python_, *text);
  }

  std::optional<Hash> number() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",) "));
    rest_.remove_prefix(word.size());
    const bool negative = word.starts_with('-');
    const std::string_view magnitude = word.substr(negative ? 1 : 0);
    if (!magnitude.empty() && magnitude.find_first_not_of("0123456789") == std::string_view::npos) {
      std::vector<uint32_t> digits(magnitude.rbegin(), magnitude.rend());
      for (uint32_t& digit : digits) digit -= '0';
      return hash_of_integer(negative, digits, 10);
    }
    double value = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    if (error != std::errc() || end != word.end() || std::isnan(value)) return std::nullopt;
    return hash_of_float(value);
  }

  // Knows the escapes that repr() writes.
  std::optional<std::u32string> quoted() {
    const std::array<char, 2> stops{rest_.front(), '\\'};
    rest_.remove_prefix(1);
    std::u32string text;
    for (;;) {
      const size_t stop = rest_.find_first_of({stops.data(), stops.size()});
      if (stop == std::string_view::npos) return std::nullopt;
      text += code_points_of(rest_.substr(0, stop));
      const bool closed = rest_[stop] != '\\';
      rest_.remove_prefix(stop + 1);
      if (closed) return text;
      const auto code = escaped();
      if (!code) return std::nullopt;
      text += static_cast<char32_t>(*code);
    }
  }

  std::optional<uint64_t> escaped() {
    if (rest_.empty()) return std::nullopt;
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    const size_t named = std::string_view("tnr\\'\"").find(letter);
    if (named != std::string_view::npos) return std::string_view("\t\n\r\\'\"")[named];
    const size_t numbered = std::string_view("xuU").find(letter);
    if (numbered == std::string_view::npos) return std::nullopt;
    const std::string_view digits = rest_.substr(0, size_t{2} << numbered);
    rest_.remove_prefix(digits.size());
    return parse_unsigned(digits, 16);
  }

  const Python& python_;
  std::string_view rest_;
};

// `items_left` bounds the work on nested tuples.
std::optional<Hash> hash_of_object(Types& types, const HashesAsAddress& as_address, Object object,
                                   size_t depth, size_t& items_left) {
  const Python& python = types.python();
  const Type& type = types.of(object);
  if (type.derives_from("str")) {
    const int64_t stored = python.read(object, python.layout.str.hash);
    return stored != -1 ? static_cast<Hash>(stored)
                        : hash_of_str(python, read_code_points(python, object, kLongestKey));
  }
  if (type.derives_from("bytes"))
    return hash_of_bytes(python, read_bytes(python, object, kLongestKey));
  if (type.derives_from("int")) {
    const Integer integer = read_integer(python, object, kLongestKey);
    return hash_of_integer(integer.negative, integer.digits,
                           uint64_t{1} << python.layout.integer.digit_bits);
  }
  if (type.derives_from("float")) {
    const double value = python.read(object, python.layout.number.real);
    return std::isnan(value) ? hash_of_identity(object) : hash_of_float(value);
  }
  if (type.derives_from("NoneType")) return hash_of_none(python);
  if (as_address(type)) return object.value();
  if (depth == kDeepestTuple) return std::nullopt;
  if (!type.derives_from("tuple")) {
    const Object enum_name = types.own_attribute(object, "_name_");
    return enum_name ? hash_of_object(types, as_address, enum_name, depth + 1, items_left)
                     : hash_of_identity(object);
  }
  const size_t size = sequence_size(python, object);
  if (size > items_left) return std::nullopt;
  items_left -= size;
  std::vector<Hash> hashes;
  for (const Object item : sequence_items(python, object, size)) {
    const auto hash = hash_of_object(types, as_address, item, depth + 1, items_left);
    if (!hash) return std::nullopt;
    hashes.push_back(*hash);
  }
  return hash_of_tuple(python, hashes);
}

}  // namespace

std::optional<Hash> hash_of_literal(const Python& python, std::string_view text) {
  return LiteralParser(python, trim(text)).whole();
}

std::vector<Hash> likely_hashes(Types& types, Object object, const HashesAsAddress& as_address) {
  // Many classes define __hash__ as id(self), which is the address.
  std::vector<Hash> hashes{hash_of_identity(object), object.value()};
  try {
    size_t items_left = kLongestKey;
    if (const auto hash = hash_of_object(types, as_address, object, 0, items_left))
      hashes.push_back(*hash);
  } catch (const ReadError& error) {
    log::failure("hash a key", error);
    return hashes;  // A damaged key can still be found by its address.
  }
  return hashes;
}

}  // namespace pyext::cpython

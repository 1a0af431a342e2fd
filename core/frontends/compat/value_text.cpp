#include "frontends/compat/value_text.h"

#include <fmt/ranges.h>

#include <cmath>
#include <map>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"
#include "support/text.h"
#include "support/utf8.h"

namespace pyext::compat {
namespace {

using cpython::Object;
using cpython::Python;

// The fewest digits that identify the number, and never an exponent.
template <class Real>
std::string real_text(Real number) {
  if (std::isnan(number)) return "NaN";
  std::string digits = fmt::format("{}", std::abs(number));
  const std::string sign = std::signbit(number) ? "-" : "";
  const size_t mark = digits.find('e');
  if (mark == std::string::npos) return sign + digits;
  const bool is_small = digits[mark + 1] == '-';
  const size_t exponent = parse_unsigned(digits.substr(mark + 2)).value_or(1);
  digits.resize(mark);
  std::erase(digits, '.');
  if (is_small) return fmt::format("{}0.{}{}", sign, std::string(exponent - 1, '0'), digits);
  if (digits.size() > exponent + 1) return sign + digits.insert(exponent + 1, ".");
  return fmt::format("{}{:0<{}}", sign, digits, exponent + 1);
}

template <class Number>
std::string scalar_text(const Python& python, Object object) {
  if constexpr (std::is_floating_point_v<Number>) {
    return real_text(cpython::read_body<Number>(python, object));
  } else {
    return std::to_string(cpython::read_body<Number>(python, object));
  }
}

// For the types whose objects are a header and one C number.
std::optional<std::string> boxed_number_text(const Python& python, Object object,
                                             std::string_view type) {
  static const std::map<std::string_view, std::string (*)(const Python&, Object)> kReaders{
      {"float", scalar_text<double>},        {"numpy.bool", scalar_text<uint8_t>},
      {"numpy.float32", scalar_text<float>}, {"numpy.float64", scalar_text<double>},
      {"numpy.int8", scalar_text<int8_t>},   {"numpy.uint8", scalar_text<uint8_t>},
      {"numpy.int16", scalar_text<int16_t>}, {"numpy.uint16", scalar_text<uint16_t>},
      {"numpy.int32", scalar_text<int32_t>}, {"numpy.uint32", scalar_text<uint32_t>},
      {"numpy.int64", scalar_text<int64_t>}, {"numpy.uint64", scalar_text<uint64_t>}};
  const auto reader = kReaders.find(type);
  return reader == kReaders.end() ? std::nullopt : std::optional(reader->second(python, object));
}

class ValueWriter {
 public:
  ValueWriter(const Python& python, int length)
      : python_(python), visits_left_(length * kVisitsPerByte) {}

  std::string write(Object object, int room) {
    if (room <= kLeastRoom || --visits_left_ < 0) return "...";
    const auto& flags = python_.layout.type_flag;
    const auto is = [&](uint64_t flag) { return cpython::has_type_flag(python_, object, flag); };
    const std::string type = cpython::type_name_of(python_, object);
    if (type == "NoneType") return "None";
    if (type == "bool") return cpython::read_unsigned(python_, object) == 0 ? "False" : "True";
    if (is(flags.is_int)) return integer(object);
    if (is(flags.is_str)) return string(object, room);
    if (is(flags.is_dict)) return "{" + dict_items(object, room) + "}";
    if (is(flags.is_list)) return "[" + sequence_items(object, room) + "]";
    if (is(flags.is_tuple)) return "(" + sequence_items(object, room) + ")";
    return boxed_number_text(python_, object, type)
        .value_or(fmt::format("<{} at {:#x}>", type, object.value()));
  }

 private:
  static constexpr int kLeastRoom = 5;
  // An item that turns out too long is dropped. So the length alone does not bound the work, which
  // for a list that holds itself twice would double with each level.
  static constexpr int kVisitsPerByte = 16;

  std::string integer(Object object) const {
    constexpr size_t kMostDigits = 2;
    const cpython::Integer number = cpython::read_integer(python_, object, kMostDigits);
    if (number.digit_count > kMostDigits) return number.negative ? "-bigint" : "+bigint";
    uint64_t magnitude = 0;
    for (size_t i = 0; i < number.digits.size(); ++i)
      magnitude |= uint64_t{number.digits[i]} << (i * python_.layout.integer.digit_bits);
    return fmt::format("{}{}", number.negative ? "-" : "", magnitude);
  }

  std::string string(Object object, int room) const {
    const auto most = static_cast<size_t>(room - kLeastRoom);
    std::u32string escaped;
    for (const char32_t each : cpython::read_code_points(python_, object, most + 1)) {
      if (each == '\n') {
        escaped += U"\\n";
      } else if (each == '\'') {
        escaped += U"\\\"";  // py-spy writes an apostrophe so
      } else {
        escaped += each;
      }
    }
    std::string text;
    for (const char32_t each : escaped.substr(0, most)) append_utf8(text, each);
    return fmt::format("\"{}{}\"", text, escaped.size() > most ? "..." : "");
  }

  // `write_item` gets an item and the room that is left.
  template <class Item, class WriteItem>
  static std::string join_items(const std::vector<Item>& items, bool has_all, int room,
                                WriteItem write_item) {
    std::vector<std::string> parts;
    room -= 2;  // for the brackets
    for (const Item& item : items) {
      std::string part = write_item(item, room);
      room -= static_cast<int>(part.size()) + 2;
      if (room <= kLeastRoom) break;
      parts.push_back(std::move(part));
    }
    if (!has_all || parts.size() < items.size()) parts.emplace_back("...");
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  // More than can fit: with its comma, an item takes three bytes or more.
  static size_t most_items(int room) { return static_cast<size_t>(room) / 3; }

  std::string sequence_items(Object sequence, int room) {
    return join_items(cpython::sequence_items(python_, sequence, most_items(room)), true, room,
                      [&](Object item, int left) { return write(item, left); });
  }

  std::string dict_items(Object dict, int room) {
    const cpython::Items items = cpython::Dict::of(python_, dict).read(most_items(room));
    return join_items(items.found, items.is_complete(), room,
                      [&](const cpython::Item& item, int left) {
                        const std::string key = write(item.key, left);
                        return key + ": " + write(item.value, left);
                      });
  }

  const Python& python_;
  int visits_left_;
};

}  // namespace

std::string value_text(const Python& python, Object object, int length) {
  try {
    return ValueWriter(python, length).write(object, length);
  } catch (const ReadError& error) {
    log::failure("read a variable", error);
    return "?";
  }
}

}  // namespace pyext::compat

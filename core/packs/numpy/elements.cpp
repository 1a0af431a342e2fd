#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/cpython/literals.h"
#include "inspect/cpython/objects.h"
#include "inspect/values/inner_repr.h"
#include "packs/numpy/texts.h"
#include "support/text.h"

namespace pyext::numpy {
namespace {

constexpr uint64_t kLongestElement = 2000;  // in characters or bytes
constexpr int kMostPartsOfElement = 256;

// Puts "…" before the closing quote.
std::string marked_as_cut(std::string literal, bool is_cut) {
  return is_cut ? literal.insert(literal.size() - 1, "…") : literal;
}

// A string of fixed width ends before its trailing zeros.
template <class Unit>
std::basic_string<Unit> read_padded(Memory& memory, Address address, uint64_t size) {
  const auto units =
      memory.read_array<Unit>(address, std::min(size / sizeof(Unit), kLongestElement + 1));
  std::basic_string<Unit> text(units.begin(), units.end());
  return text.erase(text.find_last_not_of(Unit{}) + 1);
}

std::string fixed_string(Memory& memory, const Descriptor& type, Address address) {
  if (type.kind == 'S') {
    const std::string bytes = read_padded<char>(memory, address, type.size);
    return marked_as_cut(cpython::bytes_literal(bytes), bytes.size() > kLongestElement);
  }
  std::u32string text = read_padded<char32_t>(memory, address, type.size);
  if (type.byte_order == '>')
    for (char32_t& code : text) code = __builtin_bswap32(code);
  return marked_as_cut(cpython::str_literal(text), text.size() > kLongestElement);
}

std::string raw_bytes(Memory& memory, Address address, uint64_t size) {
  std::string text = "b'";
  for (const uint8_t byte : memory.read_array<uint8_t>(address, std::min(size, kLongestElement)))
    text += fmt::format("\\x{:02X}", byte);
  return marked_as_cut(text + "'", size > kLongestElement);
}

std::string time_element(Memory& memory, const Descriptor& type, Address address) {
  const auto stored = memory.read<uint64_t>(address);
  const auto value =
      static_cast<int64_t>(type.byte_order == '>' ? __builtin_bswap64(stored) : stored);
  if (type.kind == 'm' && value != kNotATime) return std::to_string(value);
  return "'" + iso_time(value, type.unit) + "'";
}

}  // namespace

bool Texts::can_write(const Descriptor& type) const {
  if (!type.is_numpys) return type.number_type().size > 0;
  const std::array<std::byte, 16> long_double{};
  return (type.code != 'g' && type.code != 'G') || floats_.real(long_double).has_value();
}

std::string Texts::element(const Descriptor& type, Address address) const {
  int budget = kMostPartsOfElement;
  return element(type, address, budget);
}

std::string Texts::element(const Descriptor& type, Address address, int& budget) const {
  if (--budget < 0) return "…";
  if (type.names) return structure(type, address, budget);
  if (type.base) {
    const auto shape = cpython::sequence_items(python_, type.shape, tensor::kMaxRank);
    return subarray(read_descriptor(python_, type.base), shape, address, budget);
  }
  switch (type.is_numpys ? type.kind : 'f') {
    case 'S':
    case 'U':
      return fixed_string(python_.memory, type, address);
    case 'T':
      return variable_string(type, address);
    case 'M':
    case 'm':
      return time_element(python_.memory, type, address);
    case 'V':
      return raw_bytes(python_.memory, address, type.size);
    case 'O': {
      const auto object = python_.memory.read<cpython::Object>(address);
      return object ? inner_repr(values_, object) : "None";
    }
    default:
      return number(type, address);
  }
}

std::string Texts::structure(const Descriptor& type, Address address, int& budget) const {
  std::vector<std::string> items;
  for (const StructureField& field : fields_of(python_, type)) {
    items.push_back(element(field.type, address + field.offset, budget));
    if (budget < 0) break;
  }
  return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
}

// Moves `address` past the elements.
std::string Texts::subarray(const Descriptor& type, std::span<const cpython::Object> shape,
                            Address& address, int& budget) const {
  if (shape.empty()) return element(type, std::exchange(address, address + type.size), budget);
  if (--budget < 0) return "…";
  const uint64_t count = cpython::read_unsigned(python_, shape[0]).value_or(0);
  std::vector<std::string> items;
  while (items.size() < count && budget >= 0)
    items.push_back(subarray(type, shape.subspan(1), address, budget));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string Texts::number(const Descriptor& type, Address address) const {
  constexpr uint64_t kLargestNumber = 32;
  const tensor::DType known = type.number_type();
  const bool is_float = type.is_numpys && (type.kind == 'f' || type.kind == 'c');
  if (type.size == 0 || (is_float ? type.size > kLargestNumber : type.size != known.size))
    return "?";
  auto bytes = python_.memory.read_array<std::byte>(address, type.size);
  if (type.byte_order == '>') {
    std::ranges::reverse(bytes);
    if (type.kind == 'c') std::ranges::rotate(bytes, bytes.begin() + (std::ssize(bytes) / 2));
  }
  if (!is_float) return element_text(known, bytes);
  return (type.kind == 'f' ? floats_.real(bytes) : floats_.complex(bytes)).value_or("?");
}

// An element of a StringDType has 16 bytes, of which the last has flags. A short string lies in the
// others. For a longer one they hold a place and a size.
std::string Texts::variable_string(const Descriptor& type, Address address) const {
  constexpr uint64_t kMissing = 0x80;
  constexpr uint64_t kOutsideArena = 0x20;
  constexpr uint64_t kLong = 0x10;
  constexpr uint64_t kShortSize = 0x0f;
  const auto [place, size_and_flags] = python_.memory.read<std::array<uint64_t, 2>>(address);
  const uint64_t flags = size_and_flags >> 56;
  const StringDescriptor strings = read_string_descriptor(python_, type);
  if (flags & kMissing)
    return strings.missing_value ? inner_repr(values_, strings.missing_value) : "''";
  const bool is_short = (flags & kOutsideArena) && !(flags & kLong);
  const uint64_t size = is_short ? flags & kShortSize : size_and_flags << 8 >> 8;
  const Address text = flags & kOutsideArena ? Address(place) : strings.arena + place;
  const auto bytes =
      python_.memory.read_array<char>(is_short ? address : text, std::min(size, kLongestElement));
  return marked_as_cut(cpython::str_literal(cpython::code_points_of({bytes.data(), bytes.size()})),
                       size > kLongestElement);
}

}  // namespace pyext::numpy

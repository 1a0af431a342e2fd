#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "inspect/values/inner_repr.h"
#include "packs/numpy/descriptor.h"
#include "support/text.h"

namespace pyext::numpy {
namespace {

std::string order_mark(const Descriptor& type) {
  if (type.byte_order == '|') return "";
  return type.byte_order == '>' ? ">" : "<";
}

std::string bracketed_unit(const Descriptor& type) {
  const std::string unit = type.unit.text();
  return unit.empty() ? "" : "[" + unit + "]";
}

// "<f4", "<U3" or "<M8[ns]".
std::string short_code(const Descriptor& type) {
  if (type.kind == 'b') return "?";
  if (type.kind == 'O') return "O";
  const uint64_t size = type.kind == 'U' ? type.size / 4 : type.size;
  return printable(fmt::format("{}{}{}{}", order_mark(type), type.kind,
                               size == 0 ? "" : std::to_string(size), bracketed_unit(type)));
}

// "float32"; nothing for a type that is no number, or not in the machine's order.
std::optional<std::string> number_name(const Descriptor& type) {
  static const std::map<char, std::string_view> kStems{
      {'i', "int"}, {'u', "uint"}, {'f', "float"}, {'c', "complex"}};
  if (type.kind == 'b') return "bool";
  const auto stem = kStems.find(type.kind);
  if (stem == kStems.end() || type.byte_order == '>') return std::nullopt;
  return fmt::format("{}{}", stem->second, 8 * type.size);
}

std::string foreign_name(const Descriptor& type) {
  return printable(type.scalar.substr(type.scalar.rfind('.') + 1));
}

uint64_t rounded_up(uint64_t offset, uint64_t alignment) {
  return alignment <= 1 ? offset : (offset + alignment - 1) / alignment * alignment;
}

// Whether the names and types alone give the offsets.
bool has_no_gaps(const Descriptor& type, const std::vector<StructureField>& fields) {
  uint64_t end = 0;
  uint64_t widest = 1;
  for (const StructureField& field : fields) {
    const uint64_t alignment = type.is_aligned ? field.type.alignment : 1;
    if (field.offset != rounded_up(end, alignment)) return false;
    end = field.offset + field.type.size;
    widest = std::max(widest, alignment);
  }
  return rounded_up(end, widest) == type.size;
}

// Writes what dtype() takes to make a type.
class Spelling {
 public:
  explicit Spelling(Values& values) : values_(values), python_(values.types().python()) {}

  std::string of(const Descriptor& type, bool says_aligned = false) {
    constexpr int kMostTypes = 500;  // which also ends a cycle
    if (++types_ > kMostTypes) return "...";
    if (type.names) {
      const auto fields = fields_of(python_, type);
      const bool is_listed = has_no_gaps(type, fields) && !(says_aligned && type.is_aligned);
      const std::string text = is_listed ? as_list(fields) : as_dict(type, fields, says_aligned);
      return type.scalar == "record" ? "(numpy.record, " + text + ")" : text;
    }
    if (type.base) return "(" + with_shape(type) + ")";
    if (!type.is_numpys) return foreign_name(type);
    return "'" + short_code(type) + "'";
  }

 private:
  std::string with_shape(const Descriptor& subarray) {
    return of(read_descriptor(python_, subarray.base)) + ", " + inner_repr(values_, subarray.shape);
  }

  std::string as_list(const std::vector<StructureField>& fields) {
    std::vector<std::string> items;
    for (const StructureField& field : fields) {
      std::string name = inner_repr(values_, field.name);
      if (field.title) name = fmt::format("({}, {})", inner_repr(values_, field.title), name);
      items.push_back(
          fmt::format("({}, {})", name, field.type.base ? with_shape(field.type) : of(field.type)));
    }
    return fmt::format("[{}]", fmt::join(items, ", "));
  }

  std::string as_dict(const Descriptor& type, const std::vector<StructureField>& fields,
                      bool says_aligned) {
    const auto entry = [&](std::string_view key, const auto& text_of_field) {
      std::vector<std::string> items;
      std::ranges::transform(fields, std::back_inserter(items), text_of_field);
      return fmt::format("'{}': [{}], ", key, fmt::join(items, ", "));
    };
    std::string text = entry("names", [&](auto& field) { return inner_repr(values_, field.name); });
    text += entry("formats", [&](auto& field) { return of(field.type); });
    text += entry("offsets", [&](auto& field) { return std::to_string(field.offset); });
    if (std::ranges::any_of(fields, [](auto& field) { return !!field.title; })) {
      text += entry("titles", [&](auto& field) {
        return field.title ? inner_repr(values_, field.title) : "None";
      });
    }
    return fmt::format("{{{}'itemsize': {}{}}}", text, type.size,
                       says_aligned && type.is_aligned ? ", 'aligned': True" : "");
  }

  Values& values_;
  const cpython::Python& python_;
  int types_ = 0;
};

bool is_string_dtype(const Descriptor& type) {
  return type.is_numpys && type.kind == 'T';
}

std::string string_dtype_text(Values& values, const Descriptor& type) {
  const StringDescriptor strings = read_string_descriptor(values.types().python(), type);
  std::vector<std::string> arguments;
  if (strings.missing_value)
    arguments.push_back("na_object=" + inner_repr(values, strings.missing_value));
  if (!strings.coerces) arguments.emplace_back("coerce=False");
  return fmt::format("StringDType({})", fmt::join(arguments, ", "));
}

}  // namespace

std::string dtype_repr(Values& values, const Descriptor& type) {
  if (is_string_dtype(type)) return string_dtype_text(values, type);
  const auto name = type.is_numpys && !type.names ? number_name(type) : std::nullopt;
  return fmt::format("dtype({}{})", name ? "'" + *name + "'" : Spelling(values).of(type),
                     type.is_aligned ? ", align=True" : "");
}

std::string dtype_str(Values& values, const Descriptor& type) {
  if (is_string_dtype(type)) return string_dtype_text(values, type);
  if (type.names || type.base || !type.is_numpys) return Spelling(values).of(type, true);
  if (type.kind == 'O') return "object";
  if ((type.kind == 'M' || type.kind == 'm') && type.byte_order != '>')
    return (type.kind == 'M' ? "datetime64" : "timedelta64") + bracketed_unit(type);
  return number_name(type).value_or((type.byte_order == '|' ? "|" : "") + short_code(type));
}

}  // namespace pyext::numpy

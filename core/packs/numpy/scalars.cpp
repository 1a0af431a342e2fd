#include <algorithm>
#include <cmath>
#include <map>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/objects.h"
#include "packs/numpy/texts.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::numpy {
namespace {

using Release = std::pair<uint64_t, uint64_t>;

constexpr Release kNamesTypes{2, 0};  // "np.float32(1.5)" in place of "1.5"
constexpr Release kEarlyExponents{2, 3};
constexpr Release kUnitOfNotATime{2, 4};

// As Python shuts down, the module may be gone. The newest style is then the clearest.
Release release_in(const cpython::Python& python) {
  try {
    for (const cpython::Interpreter& interpreter : cpython::read_runtime(python).interpreters) {
      const cpython::Object module = cpython::find_module(python, interpreter.address, "numpy");
      if (!module) continue;
      const std::string version = cpython::read_str(
          python, cpython::Dict::attributes_of(python, module).get("__version__"), 100);
      const auto parts = split(version, '.');
      if (parts.size() > 1)
        return {parse_unsigned(parts[0]).value_or(2), parse_unsigned(parts[1]).value_or(0)};
    }
  } catch (const ReadError& error) {
    log::failure("read NumPy's version", error);
  }
  return kUnitOfNotATime;
}

// What follows the object header of two of the structures in arrayscalars.h.
struct TimeScalar {
  int64_t value;
  TimeUnit unit;
};
struct VoidScalar {
  int64_t size;
  Address data;
  cpython::Object descriptor;
};

std::string_view name_of_scalar(const cpython::Type& type) {
  const std::string_view native = type.native_bases.front();
  return native.substr(native.rfind('.') + 1);
}

}  // namespace

Texts::Texts(Values& values)
    : values_(values),
      python_(values.types().python()),
      release_(release_in(python_)),
      floats_(values.process(), release_ >= kEarlyExponents) {}

// The first base of the string types is Python's.
bool Texts::is_scalar(const cpython::Type& type) {
  return type.derives_from("numpy.generic") || type.derives_from("numpy.str_") ||
         type.derives_from("numpy.bytes_");
}

std::optional<std::string> Texts::scalar(cpython::Object object, const cpython::Type& type) const {
  const std::string_view name = name_of_scalar(type);
  const Address body = object + python_.layout.object.header_size;
  if (name == "str_" || name == "bytes_") {
    if (release_ < kNamesTypes) return std::nullopt;
    return fmt::format("np.{}({})", name,
                       cpython::repr(values_.types(), {}, object, kSingleLength));
  }
  if (name == "bool" || name == "bool_") {
    const std::string word = python_.memory.read<uint8_t>(body) ? "True" : "False";
    return release_ < kNamesTypes ? word : "np." + word + "_";
  }
  if (name == "datetime64" || name == "timedelta64") return time_scalar(name, body);
  if (name == "void") return void_scalar(type.name == "record" ? "record" : "void", body);
  if (type.native_bases.front().starts_with("numpy.")) return number_scalar(name, body);
  // The small floats of ml_dtypes, which print six digits.
  const auto foreign = tensor::DType::named(name);
  if (foreign.kind != tensor::DType::Kind::kFloat) return std::nullopt;
  const double value =
      float_value(foreign, python_.memory.read_array<std::byte>(body, foreign.size));
  return std::isnan(value) ? "nan" : fmt::format("{:g}", value);
}

std::optional<std::string> Texts::number_scalar(std::string_view name, Address value) const {
  static const std::map<std::string_view, std::string_view> kOtherNames{
      {"longlong", "int64"},
      {"ulonglong", "uint64"},
      {"float128", "longdouble"},
      {"complex256", "clongdouble"}};
  if (const auto other = kOtherNames.find(name); other != kOtherNames.end()) name = other->second;
  const tensor::DType dtype = tensor::DType::named(name);
  const bool is_long = name.ends_with("longdouble");
  const bool is_complex = name.starts_with('c');
  if (!is_long && dtype.size == 0) return std::nullopt;
  const size_t long_size = is_complex ? 32 : 16;
  const auto bytes = python_.memory.read_array<std::byte>(value, is_long ? long_size : dtype.size);
  const auto as_float = [&] { return is_complex ? floats_.complex(bytes) : floats_.real(bytes); };
  const auto text = dtype.is_integer() ? element_text(dtype, bytes) : as_float();
  if (!text) return std::nullopt;
  if (release_ >= kNamesTypes)
    return fmt::format("np.{0}({1}{2}{1})", name, is_long ? "'" : "", *text);
  const bool has_real_part =
      std::ranges::any_of(std::span(bytes).first(std::min<size_t>(bytes.size() / 2, 10)),
                          [](std::byte byte) { return byte != std::byte{0}; });
  return is_complex && has_real_part ? "(" + *text + ")" : *text;
}

std::string Texts::time_scalar(std::string_view name, Address value) const {
  const auto [ticks, unit] = python_.memory.read<TimeScalar>(value);
  const bool is_count = name == "timedelta64" && ticks != kNotATime;
  // The text of a date shows its unit, but for these.
  const bool needs_unit = name == "timedelta64" || unit.multiple != 1 ||
                          unit.base == TimeUnit::kHours ||
                          (ticks == kNotATime && release_ >= kUnitOfNotATime);
  return fmt::format("{}.{}({}{})", release_ < kNamesTypes ? "numpy" : "np", name,
                     is_count ? std::to_string(ticks) : "'" + iso_time(ticks, unit) + "'",
                     needs_unit && unit.base != TimeUnit::kGeneric ? ",'" + unit.text() + "'" : "");
}

std::string Texts::void_scalar(std::string_view name, Address body) const {
  const auto scalar = python_.memory.read<VoidScalar>(body);
  Descriptor type = read_descriptor(python_, scalar.descriptor);
  const std::string text = element(type, scalar.data);
  if (release_ < kNamesTypes) return type.names ? text : "void(" + text + ")";
  if (!type.names) return "np.void(" + text + ")";
  type.scalar = "numpy.void";
  return fmt::format("np.{}({}, dtype={})", name, text, dtype_str(values_, type));
}

}  // namespace pyext::numpy

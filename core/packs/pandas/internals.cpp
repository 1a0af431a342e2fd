#include "packs/pandas/internals.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/classes.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::pandas {
namespace {

using cpython::Object;

// A class comes before its bases.
constexpr auto kClasses = std::to_array<std::pair<std::string_view, Class>>({
    {"DataFrame", Class::kFrame},
    {"Series", Class::kSeries},
    {"RangeIndex", Class::kRangeIndex},
    {"MultiIndex", Class::kMultiIndex},
    {"Index", Class::kIndex},
    {"BaseMaskedArray", Class::kMaskedArray},
    {"Categorical", Class::kCategorical},
    {"NumpyExtensionArray", Class::kWrappedArray},
    {"PandasArray", Class::kWrappedArray},
    {"DatetimeArray", Class::kWrappedArray},
    {"TimedeltaArray", Class::kWrappedArray},
    {"ArrowExtensionArray", Class::kArrowArray},
    {"IntervalArray", Class::kIntervalArray},
    {"ExtensionArray", Class::kOtherArray},
});

}  // namespace

Class Internals::class_of(Object object) {
  const cpython::Type& type = types_.of(object);
  const auto [entry, is_new] = classes_.try_emplace(type.address, Class::kOther);
  // This is asked of every class of every program, and pandas gives all of its own `_typ`.
  if (!is_new || type.is_native() || !types_.class_attribute(type.address, "_typ"))
    return entry->second;
  const auto* found = std::ranges::find_if(kClasses, [&](const auto& each) {
    return cpython::has_base(types_, type.address, "pandas", each.first);
  });
  if (found != kClasses.end()) entry->second = found->second;
  return entry->second;
}

bool Internals::is_array(Object object) {
  return types_.of(object).derives_from("numpy.ndarray") || class_of(object) >= Class::kMaskedArray;
}

std::optional<Storage> Internals::storage_of(Object owner) {
  const Object manager = types_.own_attribute(owner, "_mgr");
  if (!manager) return std::nullopt;
  // That of a series is a Python class, and that of a frame a Cython one.
  const auto part = [&](std::string_view name, std::string_view type) {
    const Object own = types_.own_attribute(manager, name);
    return own ? own : field(manager, type);
  };
  const Object axes = part("axes", "list");
  const Object blocks = part("blocks", "tuple");
  if (!axes || !blocks) return std::nullopt;
  Storage storage{cpython::sequence_items(types_.python(), axes, 3), blocks};
  const size_t rank = class_of(owner) == Class::kFrame ? 2 : 1;
  if (storage.axes.size() != rank) throw ReadError(owner, "a wrong number of axes");
  return storage;
}

Block Internals::read_block(Object block) {
  const Object values = field(block, [&](Object each) { return is_array(each); });
  const Object placement = field(block, "pandas._libs.internals.BlockPlacement");
  if (!values || !placement) throw ReadError(block, "not a block of columns");
  const Object slice = field(placement, "slice");
  return {values, slice ? slice : field(placement, "numpy.ndarray")};
}

int64_t Internals::integer(Object object) {
  constexpr size_t kMostDigits = 3;
  const cpython::Python& python = types_.python();
  const cpython::Integer read = cpython::read_integer(python, object, kMostDigits);
  if (read.digit_count > kMostDigits) throw ReadError(object, "too large a number");
  uint64_t size = 0;
  for (size_t i = read.digits.size(); i-- > 0;)
    size = (size << python.layout.integer.digit_bits) | read.digits[i];
  return static_cast<int64_t>(read.negative ? -size : size);
}

Object Internals::attribute(Object object, std::string_view name) {
  if (const Object found = types_.own_attribute(object, name)) return found;
  throw ReadError(object, fmt::format("it has no {}", name));
}

Object Internals::field(Object object, const std::function<bool(Object)>& fits) {
  constexpr size_t kMostFields = 16;
  const cpython::Python& python = types_.python();
  const auto size =
      static_cast<uint64_t>(python.read(types_.of(object).address, python.layout.type.basic_size));
  const AddressRange body{object + python.layout.object.header_size, object + size};
  for (const Address word : python.memory.words(body, kMostFields)) {
    try {
      if (word && fits(Object(word))) return Object(word);
    } catch (const ReadError& error) {
      log::trace("a field of a Cython class is no object: {}", error.what());
    }
  }
  return {};
}

Object Internals::field(Object object, std::string_view native_type) {
  return field(object, [&](Object each) { return types_.of(each).derives_from(native_type); });
}

}  // namespace pyext::pandas

#include "packs/pyarrow/tables.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "inspect/cpython/literals.h"
#include "packs/pyarrow/column.h"
#include "packs/pyarrow/structures.h"
#include "platform/runtime/rtti.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::pyarrow {
namespace {

using cpython::Object;

// A Schema and a Field start with a virtual table and two fingerprints. A Schema then points to its
// vector of fields, and a Field has its name.
constexpr uint64_t kAfterFingerprints = 3 * kWord;
constexpr size_t kMostTableColumns = 1'000'000;
constexpr size_t kMostNamesShown = 256;
constexpr size_t kLongestColumnName = 1000;

SimpleTable read_table(Values& values, Object table) {
  const Address address = native_object(values.types().python(), table);
  if (!Rtti(values.memory()).type_of(address).is_a("arrow::Table"))
    throw ReadError(table, "an Arrow table of an unknown layout");
  return values.memory().read<SimpleTable>(address);
}

std::string quoted_name(std::string_view name) {
  return cpython::str_literal(cpython::code_points_of(name));
}

}  // namespace

uint64_t Tables::row_count(Object table) {
  return read_table(values_, table).rows;
}

uint64_t Tables::column_count(Object table) {
  return read_table(values_, table)
      .columns.size(sizeof(libstdcxx::SharedPointer), kMostTableColumns);
}

std::vector<Address> Tables::arrays(Object table) {
  return objects_in(values_.memory(), read_table(values_, table).columns, kMostTableColumns);
}

std::vector<std::string> Tables::names(Object table, size_t limit) {
  Memory& memory = values_.memory();
  const auto inner =
      memory.read<Address>(read_table(values_, table).schema.object + kAfterFingerprints);
  const auto fields =
      objects_in(memory, memory.read<libstdcxx::StdVector>(inner), kMostTableColumns);
  if (fields.size() != column_count(table))
    throw ReadError(table, "a schema that does not fit its table");
  std::vector<std::string> found(std::min(fields.size(), limit));
  for (size_t i = 0; i < found.size(); ++i) {
    check_interrupt();
    found[i] = memory.read_string(memory.read<Address>(fields[i] + kAfterFingerprints),
                                  kLongestColumnName);
  }
  return found;
}

std::string Tables::summary(Object table) {
  std::vector<std::string> shown = names(table, kMostNamesShown);
  std::ranges::transform(shown, shown.begin(), quoted_name);
  const uint64_t count = column_count(table);
  if (count > shown.size()) shown.emplace_back("…");
  return fmt::format("<pyarrow.Table [{}, {}] columns=[{}]>", row_count(table), count,
                     fmt::join(shown, ", "));
}

tensor::View Tables::read_column(Address chunked_array) {
  const auto column = std::make_shared<pyarrow::Column>(values_.memory(), chunked_array);
  auto numbers = column->as_numbers();
  // Elements that are no plain array have their positions as their addresses.
  tensor::View view =
      numbers.value_or(tensor::View{.device = "",
                                    .shape = {static_cast<int64_t>(column->size())},
                                    .why_no_values = std::string(tensor::kOpaqueType),
                                    .strides = {1},
                                    .has_exact_layout = false});
  view.kind = "ChunkedArray";
  view.dtype.name = column->type_name();
  if (numbers || column->type_name().empty()) return view;
  view.why_no_values = column->why_no_numbers();
  view.properties = &properties_.emplace_back(
      [column](Address at) { return column->text(at.value()).value_or("null"); });
  return view;
}

std::vector<Table::Column> Tables::columns(Object table, uint64_t first, size_t count) {
  const std::vector<std::string> all = names(table, kMostTableColumns);
  const std::multiset<std::string_view> known(all.begin(), all.end());
  const std::vector<Address> chunked = arrays(table);
  std::vector<Table::Column> found;
  for (uint64_t i = first; i < all.size() && found.size() < count; ++i) {
    check_interrupt();
    const std::string key = quoted_name(all[i]);
    const bool is_key = std::next(known.lower_bound(all[i])) == known.upper_bound(all[i]) &&
                        all[i].size() < kLongestColumnName && !contains(key, "\\");
    found.push_back({is_key ? "[" + key + "]" : fmt::format("[{}]", i), read_column(chunked[i])});
  }
  return found;
}

tensor::View Tables::by_label(Object table, std::string_view subscript) {
  const auto name = unquoted(subscript);
  if (!name) return by_position(table, subscript);
  std::vector<std::string> all = names(table, kMostTableColumns);
  const auto count = std::ranges::count(all, *name);
  if (count == 1)
    return read_column(
        arrays(table).at(static_cast<size_t>(std::ranges::find(all, *name) - all.begin())));
  if (count > 1) throw Error("{} columns have that name. Give a position, as in [0]", count);
  constexpr size_t kMostNamed = 8;
  std::ranges::transform(all, all.begin(), quoted_name);
  throw Error("no column has that name. It has {}",
              all.empty() ? "none" : list_some(all, kMostNamed));
}

tensor::View Tables::by_position(Object table, std::string_view subscript) {
  const std::vector<Address> all = arrays(table);
  const auto position = parse_signed(subscript);
  if (!position) throw Error("pyext reads one column at a time, by its name or its position");
  const int64_t count = std::ssize(all);
  if (*position < -count || *position >= count)
    throw Error("it has only {}", count_of(all.size(), "column"));
  return read_column(all[static_cast<size_t>((*position + count) % count)]);
}

}  // namespace pyext::pyarrow

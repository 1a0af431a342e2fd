#include "packs/pandas/frames.h"

#include <fmt/ranges.h>

#include <utility>

#include "inspect/cpython/literals.h"
#include "inspect/cpython/objects.h"
#include "inspect/tensor/reader.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::pandas {
namespace {

using cpython::Object;

constexpr uint64_t kMostColumnsShown = 256;
constexpr uint64_t kMostColumns = 1'000'000;

// Writes strings as repr() does and drops the spaces outside them, so that ("a",1) equals ('a', 1).
std::string normalised_label(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool is_quote = text[0] == '"' || text[0] == '\'';
    const size_t length = std::max<size_t>(is_quote ? bracketed_length(text) : 0, 1);
    const std::string_view token = text.substr(0, length);
    if (length > 1 && !contains(token, "\\")) {
      plain += cpython::str_literal(cpython::code_points_of(token.substr(1, length - 2)));
    } else if (token != " ") {
      plain += token;
    }
    text.remove_prefix(length);
  }
  return plain;
}

// Whether Python would take the text of a label for that label.
bool is_literal(std::string_view label) {
  while (!label.empty()) {
    const bool is_quote = label[0] == '"' || label[0] == '\'';
    const size_t length = is_quote ? bracketed_length(label) : 1;
    if (length == 0 || (!is_quote && !contains("0123456789-.(), ", label.substr(0, 1))))
      return false;
    if (contains(label.substr(0, length), "…")) return false;
    label.remove_prefix(length);
  }
  return true;
}

}  // namespace

Storage Frames::storage(Object frame) {
  auto found = internals_.storage_of(frame);
  if (!found) throw ReadError(frame, "a DataFrame with no data yet");
  return std::move(*found);
}

Object Frames::member(Object frame, std::string_view name) {
  if (name != "columns" && name != "index") return {};
  return storage(frame).axes.at(name == "columns" ? 0 : 1);
}

uint64_t Frames::row_count(Object frame) {
  return columns_.size_of(member(frame, "index"));
}

uint64_t Frames::column_count(Object frame) {
  return columns_.size_of(member(frame, "columns"));
}

std::string Frames::summary(Object frame) {
  const uint64_t count = column_count(frame);
  const tensor::View index = columns_.read(member(frame, "columns"));
  std::vector<std::string> labels;
  labels.reserve(kMostColumnsShown + 1);
  for (uint64_t i = 0; i < std::min(count, kMostColumnsShown); ++i)
    labels.push_back(columns_.label(index, i));
  if (count > kMostColumnsShown) labels.emplace_back("…");
  return fmt::format("<{} [{}, {}] columns=[{}]>", printable(values_.types().of(frame).name),
                     row_count(frame), count, fmt::join(labels, ", "));
}

std::vector<uint64_t> Frames::positions_in(const Block& block, uint64_t columns) {
  const cpython::Python& python = values_.types().python();
  std::vector<uint64_t> positions;
  if (values_.types().of(block.placement).derives_from("slice")) {
    // pandas makes each bound explicit, but for the end of a slice that counts down to 0.
    const auto [start, stop, step] = python.read(block.placement, python.layout.holder.slice);
    const int64_t end =
        values_.types().of(stop).derives_from("int") ? internals_.integer(stop) : -1;
    const int64_t by = values_.types().of(step).derives_from("int") ? internals_.integer(step) : 1;
    for (auto at = static_cast<uint64_t>(internals_.integer(start));
         at < columns && positions.size() < columns; at += static_cast<uint64_t>(by)) {
      if (by > 0 ? std::cmp_greater_equal(at, end) : std::cmp_less_equal(at, end)) break;
      positions.push_back(at);
    }
    return positions;
  }
  const tensor::View listed = columns_.read(block.placement);
  if (listed.dtype.name != "int64" || listed.count() > columns)
    throw ReadError(block.placement, "not the positions of columns");
  for (uint64_t i = 0; i < listed.count(); ++i)
    positions.push_back(python.memory.read<uint64_t>(tensor::element_address(listed, i)));
  return positions;
}

const Frames::Directory& Frames::directory(Object frame) {
  if (const auto known = directories_.find(frame); known != directories_.end())
    return known->second;
  const Storage parts = storage(frame);
  const uint64_t count = column_count(frame);
  if (count > kMostColumns) throw ReadError(frame, "a DataFrame with over a million columns");
  Directory made{.rows = parts.axes[1], .places = std::vector<Place>(count)};
  const tensor::View index = columns_.read(parts.axes[0]);
  made.has_keys = values_.types().of(parts.axes[0]).name != "IntervalIndex";
  for (uint64_t i = 0; i < count; ++i) {
    check_interrupt();
    made.labels.push_back(columns_.label(index, i));
    made.positions.emplace(normalised_label(made.labels.back()), i);
  }
  for (const Object each : cpython::sequence_items(values_.types().python(), parts.blocks, count)) {
    check_interrupt();
    const Block block = internals_.read_block(each);
    uint64_t row = 0;
    for (const uint64_t position : positions_in(block, count)) {
      if (position >= count) throw ReadError(each, "a block outside its DataFrame");
      made.places[position] = {block.values, row++};
    }
  }
  return directories_.emplace(frame, std::move(made)).first->second;
}

tensor::View Frames::column(const Directory& directory, uint64_t position) {
  const auto& [values, row] = directory.places.at(position);
  if (!values) throw ReadError(directory.rows, "a column that is in no block");
  tensor::View data = columns_.read(values);
  if (data.shape.size() == 2) {
    if (std::cmp_greater_equal(row, data.shape[0])) throw ReadError(values, "a damaged block");
    data = tensor::slice(data, std::to_string(row));
  }
  return columns_.as_series(std::move(data), directory.rows, directory.labels[position]);
}

std::vector<Table::Column> Frames::columns(Object frame, uint64_t first, size_t count) {
  const Directory& all = directory(frame);
  std::vector<Column> found;
  for (uint64_t i = first; i < all.labels.size() && found.size() < count; ++i) {
    check_interrupt();
    const std::string& label = all.labels[i];
    const auto [same, end] = all.positions.equal_range(normalised_label(label));
    const bool is_key = all.has_keys && std::next(same) == end && is_literal(label);
    found.push_back({is_key ? "[" + label + "]" : fmt::format(".iloc[:, {}]", i)});
    try {
      found.back().view = column(all, i);
    } catch (const ReadError& error) {
      log::failure("read a column", error);
      found.back().view = {.kind = "Series",
                           .device = "",
                           .has_shape = false,
                           .why_no_values = "its memory cannot be read"};
    }
  }
  return found;
}

tensor::View Frames::by_label(Object frame, std::string_view subscript) {
  const Directory& all = directory(frame);
  std::string label = normalised_label(subscript);
  if (!all.positions.contains(label)) label = "(" + label + ")";
  const auto [first, end] = all.positions.equal_range(label);
  if (first == end) {
    constexpr size_t kMostNamed = 8;
    throw Error("no column has that label. It has {}",
                all.labels.empty() ? "none" : list_some(all.labels, kMostNamed));
  }
  if (std::next(first) != end) {
    throw Error("{} columns have that label. Choose one, as in .iloc[:, {}]",
                std::distance(first, end), first->second);
  }
  return column(all, first->second);
}

std::optional<tensor::View> Frames::by_name(Object frame, std::string_view name) {
  const Directory& all = directory(frame);
  const std::string label = cpython::str_literal(cpython::code_points_of(name));
  if (all.positions.count(label) != 1) return std::nullopt;
  return column(all, all.positions.find(label)->second);
}

tensor::View Frames::by_position(Object frame, std::string_view subscript) {
  const Directory& all = directory(frame);
  const auto parts = split(subscript, ',');
  const auto position = parts.size() == 2 ? parse_signed(trim(parts[1])) : std::nullopt;
  if (!position) throw Error("pyext reads one column at a time, as in .iloc[:, 0]");
  const int64_t count = std::ssize(all.labels);
  if (*position < -count || *position >= count)
    throw Error("it has only {}", count_of(all.labels.size(), "column"));
  const tensor::View whole = column(all, static_cast<uint64_t>((*position + count) % count));
  return trim(parts[0]) == ":" ? whole : tensor::properties_of(whole).by_position(whole, parts[0]);
}

}  // namespace pyext::pandas

#include <algorithm>
#include <optional>
#include <utility>

#include "inspect/tensor/view.h"
#include "support/text.h"

namespace pyext::tensor {
namespace {

std::optional<int64_t> parse_bound(std::string_view text) {
  text = trim(text);
  if (text.empty()) return std::nullopt;
  if (const auto number = parse_signed(text)) return number;
  throw Error("\"{}\" is no index. Use whole numbers, slices and ..., as in x[0, :4, ::2].", text);
}

struct Range {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

Range parse_range(std::string_view text, int64_t size) {
  const auto parts = split(text, ':');
  if (parts.size() > 3) throw Error("\"{}\" is no slice: it has too many colons.", text);
  const int64_t wanted_step = parts.size() == 3 ? parse_bound(parts[2]).value_or(1) : 1;
  if (wanted_step == 0) throw Error("the step of a slice cannot be 0.");
  const int64_t step = std::clamp(wanted_step, -size - 1, size + 1);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](std::string_view part, int64_t missing) {
    const auto given = parse_bound(part);
    return given ? std::clamp(*given < 0 ? *given + size : *given, lowest, highest) : missing;
  };
  const int64_t first = bound(parts[0], step > 0 ? lowest : highest);
  const int64_t span = (bound(parts[1], step > 0 ? highest : lowest) - first) * (step > 0 ? 1 : -1);
  return {first, step, span > 0 ? ((span - 1) / std::abs(step)) + 1 : 0};
}

// Leaves the mask as it is.
View slice_elements(View view, std::string_view subscript) {
  if (!view.has_shape) throw Error("this {} has no shape to slice.", view.kind);
  std::vector<std::string_view> items = split(subscript, ',');
  for (std::string_view& item : items) item = trim(item);
  if (items.size() > 1 && items.back().empty()) items.pop_back();
  const auto used = static_cast<size_t>(
      std::ranges::count_if(items, [](auto item) { return item != "..." && item != "None"; }));
  if (used > view.shape.size()) {
    throw Error("[{}] has too many indices for the shape {}.", subscript, index_text(view.shape));
  }
  if (std::ranges::count(items, "...") > 1) throw Error("a subscript can have only one \"...\".");
  auto ellipsis = std::ranges::find(items, "...");
  if (ellipsis != items.end()) ellipsis = items.erase(ellipsis);
  items.insert(ellipsis, view.shape.size() - used, ":");

  const std::vector<int64_t> shape = std::exchange(view.shape, {});
  std::vector<int64_t> strides = std::exchange(view.strides, {});
  strides.resize(shape.size());
  size_t dimension = 0;
  for (const std::string_view item : items) {
    if (item == "None") {
      view.shape.push_back(1);
      view.strides.push_back(0);
      view.has_exact_layout = false;
      continue;
    }
    const int64_t size = shape[dimension];
    const auto stride = static_cast<uint64_t>(strides[dimension]);
    int64_t first = 0;
    if (contains(item, ":")) {
      const Range range = parse_range(item, size);
      first = range.first;
      // Libraries differ on an empty slice, and parse_range() cuts a step that is too long.
      if (range.count == 0 || std::abs(range.step) > size) view.has_exact_layout = false;
      view.shape.push_back(range.count);
      view.strides.push_back(static_cast<int64_t>(stride * static_cast<uint64_t>(range.step)));
    } else {
      first = parse_bound(item).value_or(size);
      if (first < -size || first >= size) {
        throw Error("index \"{}\" is out of range for dimension {} of the shape {}.", item,
                    dimension, index_text(shape));
      }
      if (first < 0) first += size;
    }
    view.data = view.data + (static_cast<uint64_t>(first) * stride);
    ++dimension;
  }
  view.grad_fn.clear();
  view.grad = {};
  return view;
}

}  // namespace

View slice(View view, std::string_view subscript) {
  View part = slice_elements(std::move(view), subscript);
  if (part.mask) part.mask = std::make_shared<View>(slice_elements(*part.mask, subscript));
  return part;
}

}  // namespace pyext::tensor

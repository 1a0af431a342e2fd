#include "inspect/tensor/outlier_search.h"

#include "inspect/tensor/measure_options.h"
#include "inspect/tensor/repeats.h"

namespace pyext::tensor {
namespace {

using Ranges = std::map<Address, Address>;

// From a view's lowest element to the end of its highest. Nothing unless all lie on one grid.
std::optional<AddressRange> extent_of(const View& view) {
  AddressRange extent{view.data, view.data + view.dtype.size};
  for (size_t i = 0; i < view.shape.size(); ++i) {
    if (view.strides[i] % static_cast<int64_t>(view.dtype.size) != 0) return std::nullopt;
    Address& edge = view.strides[i] < 0 ? extent.start : extent.end;
    edge =
        edge + (static_cast<uint64_t>(view.shape[i] - 1) * static_cast<uint64_t>(view.strides[i]));
  }
  return extent.end - extent.start > 0 ? std::optional(extent) : std::nullopt;
}

// The first of `ranges` that ends at `address` or later.
Ranges::iterator first_reaching(Ranges& ranges, Address address) {
  const auto after = ranges.upper_bound(address);
  return after != ranges.begin() && std::prev(after)->second >= address ? std::prev(after) : after;
}

std::vector<AddressRange> parts_outside(Ranges& ranges, AddressRange whole) {
  std::vector<AddressRange> parts;
  for (auto range = first_reaching(ranges, whole.start);
       range != ranges.end() && range->first < whole.end; ++range) {
    if (whole.start < range->first) parts.push_back({whole.start, range->first});
    whole.start = range->second;
  }
  if (whole.start < whole.end) parts.push_back(whole);
  return parts;
}

void add_range(Ranges& ranges, AddressRange added) {
  auto range = first_reaching(ranges, added.start);
  for (; range != ranges.end() && range->first <= added.end; range = ranges.erase(range)) {
    added = {std::min(added.start, range->first), std::max(added.end, range->second)};
  }
  ranges.emplace(added.start, added.end);
}

uint64_t elements_in(AddressRange range, const DType& dtype) {
  return static_cast<uint64_t>(range.end - range.start) / dtype.size;
}

}  // namespace

Statistics OutlierSearch::search(const View& view, const Progress& progress) {
  const auto read = [&](const View& part) {
    return measure_with({.sampling = Sampling::kNone, .only_counts = true}, memory_, part,
                        progress);
  };
  view.require_values();
  const auto extent = view.count() > 0 && !view.mask ? extent_of(view) : std::nullopt;
  if (!extent) return read(view);
  Ranges& finite =
      finite_[{view.device, view.dtype.name, view.big_endian, view.data.value() % view.dtype.size}];
  const std::vector<AddressRange> unread = parts_outside(finite, *extent);
  uint64_t unread_count = 0;
  for (const AddressRange& range : unread) unread_count += elements_in(range, view.dtype);
  // A view with wide gaps is faster to read by itself.
  if (unread_count > Repeats(view).stored().count()) return read(view);

  for (const AddressRange& range : unread) {
    View flat = view;
    flat.data = range.start;
    flat.shape = {static_cast<int64_t>(elements_in(range, view.dtype))};
    flat.strides = {static_cast<int64_t>(view.dtype.size)};
    Statistics found = read(flat);
    if (found.finite < flat.count()) {
      const bool is_view_itself = view.is_contiguous() && flat.count() == view.count();
      return is_view_itself ? found : read(view);
    }
    add_range(finite, range);
  }
  return {};
}

}  // namespace pyext::tensor

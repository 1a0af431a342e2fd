#include "inspect/nans/arrays.h"

#include "support/interrupt.h"
#include "support/log.h"

namespace pyext::nans {

void Arrays::check(Array& array) {
  const tensor::View& view = array.view;
  // Integers hold no NaN, wherever their memory is, and neither do strings and dates.
  const bool is_exact = view.dtype.kind == tensor::DType::Kind::kOpaque ? view.has_values()
                                                                        : !view.dtype.can_be_nan();
  if (!view.has_values() && !is_exact) {
    ++report_.unchecked[view.why_no_values];
    return;
  }
  try {
    const tensor::Statistics found =
        is_exact ? tensor::Statistics{} : search_.search(view, progress_);
    array.nan = found.nan;
    array.inf = found.inf;
  } catch (const ReadError& error) {
    log::failure("search an array for NaN", error);
    ++report_.unchecked["its memory cannot be read"];
    return;
  }
  array.state = is_exact || view.count() == 0 ? State::kEmpty : State::kFinite;
  if (array.inf.count > 0) array.state = State::kInf;
  if (array.nan.count > 0) array.state = State::kNan;
  Tally& tally = array.role == Role::kNumber ? report_.numbers : report_.arrays;
  ++tally.checked;
  if (array.state >= State::kInf) ++tally.with_either;
  if (array.state == State::kNan) ++tally.with_nan;
}

size_t Arrays::add_alone(Array array) {
  check_interrupt();
  if (array.handle) {
    const auto [entry, is_new] = positions_.try_emplace(array.handle.address, arrays_.size());
    if (!is_new) return entry->second;
  }
  check(arrays_.emplace_back(std::move(array)));
  return arrays_.size() - 1;
}

size_t Arrays::read_and_add(Array array) {
  if (const auto known = positions_.find(array.handle.address); known != positions_.end())
    return known->second;
  try {
    array.view = guides_.elements_in(array.handle);
  } catch (const ReadError& error) {
    log::failure("read an array to search", error);
    array.view = {.has_shape = false, .why_no_values = "it is damaged"};
  }
  return add_alone(std::move(array));
}

void Arrays::add_gradient(size_t owner) {
  Array& array = arrays_[owner];
  if (!array.view.grad || array.gradient != kNone) return;
  const Role role = array.role == Role::kParameter ? Role::kGradient : Role::kOther;
  array.gradient = read_and_add({.handle = array.view.grad, .role = role, .owner = owner});
}

size_t Arrays::add(Array array) {
  const size_t position = add_alone(std::move(array));
  add_gradient(position);
  return position;
}

size_t Arrays::add_native(Array array) {
  const size_t position = read_and_add(std::move(array));
  add_gradient(position);
  return position;
}

}  // namespace pyext::nans

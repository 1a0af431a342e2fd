#pragma once

#include <deque>
#include <unordered_map>

#include "inspect/nans/models.h"
#include "inspect/tensor/outlier_search.h"

namespace pyext::nans {

enum class State : uint8_t { kUnknown, kEmpty, kFinite, kInf, kNan };

// An array or a number, with what it holds and how it was reached.
struct Array {
  ArrayHandle handle;  // null if it is no native object
  Role role = Role::kOther;
  size_t place = kNone;              // of the walk
  size_t owner = kNone;              // the array whose gradient it is
  size_t saved_by = kNone;           // the graph's first vertex that has saved it
  bool is_checkpoint_input = false;  // the checkpoint around that vertex has saved it
  tensor::View view;

  size_t gradient = kNone;
  State state = State::kUnknown;
  tensor::Outliers nan;
  tensor::Outliers inf;
};

// Checks each array once, however many ways lead to it.
class Arrays {
 public:
  Arrays(Values& values, Guides& guides, Report& report, tensor::Progress progress)
      : guides_(guides),
        report_(report),
        search_(values.memory()),
        progress_(std::move(progress)) {}

  // Each returns the array's position. It keeps the description with which it was first added. Its
  // gradient is added too.
  size_t add(Array array);
  // This reads the view.
  size_t add_native(Array array);

  size_t size() const { return arrays_.size(); }
  const Array& operator[](size_t position) const { return arrays_[position]; }

 private:
  size_t add_alone(Array array);
  size_t read_and_add(Array array);
  void add_gradient(size_t owner);
  void check(Array& array);

  Guides& guides_;
  Report& report_;
  tensor::OutlierSearch search_;
  tensor::Progress progress_;
  std::deque<Array> arrays_;
  std::unordered_map<Address, size_t> positions_;  // by handle
};

}  // namespace pyext::nans

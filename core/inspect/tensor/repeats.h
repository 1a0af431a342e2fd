#pragma once

#include <functional>
#include <vector>

#include "inspect/tensor/reader.h"

// A view can show one element of memory many times. A broadcast dimension has a stride of 0, and
// the windows of unfold() or sliding_window_view() overlap. A view of a trillion elements may then
// cover a few kilobytes, so pyext reads the stored elements, and counts how often the view shows
// each:
//
//   Repeats repeats(view);
//   for_each_run(memory, repeats.stored(), [&](const Run& run) {
//     repeats.split(run, [&](const Run& part, uint64_t times) { ... });
//   });
namespace pyext::tensor {

class Repeats {
 public:
  explicit Repeats(const View& view);
  ~Repeats();

  // Covers the same memory with few repeats, or none. It may have elements that the view skips.
  const View& stored() const { return stored_; }

  // Visits the parts of a run whose elements the view shows equally often, and at least once. It
  // must be given all runs of stored(), in the order of for_each_run().
  void split(const Run& run, const std::function<void(const Run& part, uint64_t times)>& visit);

  // Where the view first shows an element of stored(). Both positions are in row-major order.
  uint64_t first_position(uint64_t stored_position);

  // Whether first_position() grows with its argument.
  bool keeps_order() const { return groups_.empty(); }

 private:
  class Group;

  uint64_t next_count();

  std::vector<int64_t> shape_;
  View stored_;
  uint64_t broadcast_ = 1;     // the product of the sizes of the dimensions with a stride of 0
  std::vector<Group> groups_;  // one for each dimension of stored_; none if nothing overlaps
};

}  // namespace pyext::tensor

#pragma once

#include <string>
#include <vector>

#include "inspect/values/values.h"

namespace pyext {

struct ReachedTensor {
  size_t frame = 0;  // a position among the frames that were given
  std::string path;  // as print-tensor takes it in that frame
  tensor::View view;
};

struct Reach {
  std::vector<ReachedTensor> tensors;
  bool complete = true;  // false if there were too many objects to visit
};

// Each tensor and array that the frames' variables lead to through containers, attributes, modules
// and gradients, once, by the first of its shortest paths from the innermost frame that reaches it.
Reach reach_tensors(Values& values, const std::vector<const cpython::Frame*>& frames);

}  // namespace pyext

#pragma once

#include <map>
#include <string>
#include <tuple>

#include "inspect/tensor/statistics.h"

namespace pyext::tensor {

// Looks for NaN and Inf in many views. Memory that has been found to hold neither is not read
// again, however many views share it. Valid only while the target stands still.
class OutlierSearch {
 public:
  explicit OutlierSearch(Memory& memory) : memory_(memory) {}

  // Only the `nan` and `inf` of the result are meaningful. Throws ReadError.
  Statistics search(const View& view, const Progress& progress = {});

 private:
  // What gives bytes their meaning: the device, the dtype, its byte order and its alignment.
  using Encoding = std::tuple<std::string, std::string, bool, uint64_t>;

  Memory& memory_;
  // The ends of the ranges whose elements are all finite, by their starts. They do not touch.
  std::map<Encoding, std::map<Address, Address>> finite_;
};

}  // namespace pyext::tensor

#pragma once

#include <vector>

#include "inspect/nans/origins.h"

namespace pyext::nans {

// The backward half of find_origins(). `order` has each vertex after its inputs, and `origins` has
// those of the forward pass. One in a graph whose gradients have an origin of their own is marked
// as masked.
void add_backward_origins(const std::vector<Vertex>& vertices, const std::vector<size_t>& order,
                          const Arrays& arrays, Guide& guide, std::vector<Origin>& origins);

}  // namespace pyext::nans

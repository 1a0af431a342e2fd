#pragma once

#include <string>
#include <vector>

#include "inspect/values/stop.h"

namespace pyext::torch {

struct ModuleInModel {
  cpython::Object module;
  // "model.layers.3". It starts at a variable if one leads there, and else at a class's name.
  std::string path;
};

// The last of these modules, each of which has called the next, that belongs to a model. There must
// be at least one.
ModuleInModel find_in_model(Stop& stop, const ThreadStack& thread,
                            const std::vector<cpython::Object>& calls);

}  // namespace pyext::torch

#pragma once

#include <vector>

#include "packs/torch/autograd/saved_tensors.h"
#include "packs/torch/modules.h"

namespace pyext::torch {

// torch.utils.checkpoint, which keeps only the inputs of a region, and runs it again in backward.
// With use_reentrant=True the region is one node. Otherwise it has its usual nodes, and a hook
// packs each tensor that they save. All methods throw ReadError.
class Checkpoints {
 public:
  Checkpoints(cpython::Types& types, Tensors& tensors, autograd::SavedTensors& saved,
              Modules& modules)
      : types_(types), tensors_(tensors), saved_(saved), modules_(modules) {}

  // The TensorImpls of the inputs of a hook's region. None for a hook that is no checkpoint's.
  std::vector<Address> inputs_behind(cpython::Object pack_hook);
  // What a reentrant checkpoint runs; null for the `ctx` of any other Function.
  cpython::Object function_of(cpython::Object context);
  // The module that a function is, is a method of, or takes first; null if there is none.
  cpython::Object module_behind(cpython::Object function);

 private:
  cpython::Object frame_behind(cpython::Object pack_hook);

  cpython::Types& types_;
  Tensors& tensors_;
  autograd::SavedTensors& saved_;
  Modules& modules_;
};

}  // namespace pyext::torch

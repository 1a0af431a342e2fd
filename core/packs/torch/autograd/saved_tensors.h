#pragma once

#include <string>
#include <vector>

#include "packs/torch/autograd/reader.h"

namespace pyext::autograd {

// A tensor that a node keeps for the backward pass.
struct SavedTensor {
  Address impl;            // its TensorImpl
  bool is_output = false;  // of the node's own operator; otherwise it is an input or a by-product
};

struct Saved {
  std::vector<SavedTensor> tensors;  // none once backward has released them
  // What a pack hook returned in place of a tensor, as under checkpointing or offloading.
  std::vector<cpython::Object> packed;
  std::vector<cpython::Object> pack_hooks;  // the function that returned each of those
  cpython::Object context;                  // the `ctx` of a Function that is written in Python
  bool is_complete = true;                  // false if pyext could not tell how large the node is
};

// Finds the tensors that nodes have saved. Throws ReadError for an address that is no node.
class SavedTensors {
 public:
  // `types` is null in a program without Python.
  SavedTensors(Process& process, torch::Tensors& tensors, cpython::Types* types);

  Saved of(Address node);
  // For a torch::autograd::SavedVariable outside any node. Empty if that is not what is there.
  Saved of_variable(Address variable);

 private:
  Process& process_;
  torch::Tensors& tensors_;
  cpython::Types* types_;
};

}  // namespace pyext::autograd

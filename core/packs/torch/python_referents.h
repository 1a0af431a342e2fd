#pragma once

// The Python objects that torch's C++ objects keep alive. If py-memory missed such a reference, it
// would take it for one from outside, and say that a tensor shares what it holds alone.
//
// No layout lists these members, so each is recognised by what it points to.

#include <span>
#include <vector>

#include "packs/torch/tensors.h"

namespace pyext::torch {

// Each method takes the words of one C++ object.
class PythonReferents {
 public:
  using Words = std::span<const Address>;

  PythonReferents(cpython::Types& types, Tensors& tensors) : types_(types), tensors_(tensors) {}

  // The Python object of the storage or the node at `owner`; null if it has none. torch preserves
  // that for as long as its owner.
  cpython::Object wrapper(Address owner, Words members);
  // What lends its memory to a storage, as after torch.from_numpy(); null if nothing does.
  cpython::Object lender(Words data_pointer);
  // The dicts of the hooks of a node, and of an AutogradMeta.
  std::vector<cpython::Object> hooks_of_node(Words members);
  std::vector<cpython::Object> hooks_of_tensor(Words members);

 private:
  bool is_object(Address candidate);
  cpython::Object dict_of_hook(Address hook);

  cpython::Types& types_;
  Tensors& tensors_;
};

}  // namespace pyext::torch

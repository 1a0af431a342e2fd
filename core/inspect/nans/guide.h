#pragma once

// What a pack tells `print-tensor --find-nan` about its library. The search itself knows Python's
// objects and plain arrays. A pack adds its numbers and wrapped arrays, the parts of its models,
// and the graph of operators that it records in order to compute gradients.

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "inspect/cpython/types.h"
#include "inspect/tensor/view.h"

namespace pyext {
class Stop;
}  // namespace pyext

namespace pyext::nans {

enum class Role : uint8_t { kParameter, kGradient, kBuffer, kModule, kOther, kNumber, kSaved };

// What a module of a model holds directly: a parameter, a buffer or a module.
struct ModulePart {
  std::string name;
  cpython::Object object;
  Role role = Role::kModule;
};

// An array that the graph uses in place of a parameter, as a gathered copy of a sharded one.
struct StandIn {
  ArrayHandle array;
  cpython::Object parameter;
};

// One of the results of an operator.
struct Output {
  Address node;  // null for a value that the graph does not record
  uint32_t index = 0;
};

// What holds for an operator whatever its inputs are. Each is false where that is not known.
struct Traits {
  bool only_moves = false;    // its results are elements of its one input
  bool only_casts = false;    // its result is its one input, in another type or on another device
  bool shows_inputs = false;  // if its result is finite, so are all its inputs
  bool passes_gradient = false;  // if the gradient of any input is finite, so is that of its result
  bool is_suspect = false;       // it makes NaN from ordinary values, forward or backward
  bool is_opaque = false;        // it runs code whose operators the graph does not record
};

// An array that an operator has kept for the backward pass.
struct SavedArray {
  enum class Kind : uint8_t {
    kInput,
    kResult,               // its only result, unchanged
    kByProduct,            // another array that it has computed, unchanged
    kChanged,              // one that may no longer hold what the operator saw
    kInputOrIntermediate,  // as of an operator that runs the program's own code
    kCheckpointInput,      // of the region around the operator, which backward will run again
  };

  ArrayHandle array;
  Kind kind = Kind::kInput;
};

// An operator of the forward pass, or a leaf.
struct Node {
  std::string name;
  uint64_t sequence = 0;  // rises as the forward pass goes on
  std::string line;       // "train.py:12", if the library has recorded that
  Traits traits;
  std::vector<Output> inputs;
  ArrayHandle leaf;  // the array that collects a gradient here; null for an operator
  std::vector<SavedArray> saved;
  std::vector<cpython::Object> objects;  // that it keeps, and that may lead to more arrays
  size_t packed = 0;                     // how many of those stand for a saved array
  bool is_checkpoint = false;            // it stands for a region that backward runs again
  cpython::Object module;                // of a model, if the operator is a call of that
  bool is_released = false;              // backward has freed what it had saved
  bool is_complete = true;               // false if it may have saved more
};

// The backward passes that are under way.
struct RunningPasses {
  std::vector<Address> roots;
  std::unordered_set<Address> pending;  // the nodes that have yet to finish
  std::vector<std::string> gaps;        // sentences on what the search cannot see of them
};

// Each method answers only for what its pack knows, and throws ReadError for what is damaged.
class Guide {
 public:
  virtual ~Guide() = default;

  // The type of the one element of a floating-point number, which follows the object's header.
  virtual std::optional<tensor::DType> number_type(const cpython::Type&) { return {}; }
  // The elements of an array that keeps them in another array.
  virtual std::optional<tensor::View> elements_of(cpython::Object, const cpython::Type&) {
    return {};
  }
  // The native array behind a Python object.
  virtual ArrayHandle handle_of(cpython::Object, const cpython::Type&) { return {}; }
  // Nothing unless the object is a module of a model.
  virtual std::optional<std::vector<ModulePart>> parts_of(cpython::Object) { return {}; }
  // For the object that ties the two together.
  virtual std::optional<StandIn> stand_in_of(cpython::Object, const cpython::Type&) { return {}; }

  // The result that an array holds now. Nothing if it may have changed since.
  virtual std::optional<Output> output_in(ArrayHandle) { return {}; }
  // Whether an array's memory was written after the array was made.
  virtual bool was_written(ArrayHandle) { return false; }
  // For View::node, and the addresses that this leads to.
  virtual std::optional<Node> node_at(Address) { return {}; }
  virtual RunningPasses running_passes(Stop&) { return {}; }
};

}  // namespace pyext::nans

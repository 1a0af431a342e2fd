#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "autograd/reader.h"
#include "cpython/repr.h"
#include "cpython/variables.h"
#include "stack/conventions.h"
#include "torch/modules.h"
#include "torch/tensors.h"

namespace pyext {

inline constexpr size_t kListedLength = 200;  // characters of a value among others
inline constexpr size_t kSingleLength = 2000;

// All that pyext knows about a process's data: Python's objects, arrays and torch's values.
class Values {
 public:
  // `python` is null in a program without Python.
  Values(Process& process, const cpython::Python* python);
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  Memory& memory() { return process_.memory(); }
  torch::Tensors& torch() { return tensors_; }
  autograd::Reader& autograd() { return autograd_; }
  bool has_python() const { return types_.has_value(); }
  // These throw an Error if there is no Python.
  cpython::Types& types();
  torch::Modules& modules();

  std::string repr(cpython::Object object, size_t length);
  // Nothing if the object is no tensor or array. Throws ReadError if it is damaged.
  std::optional<tensor::View> view_of(cpython::Object object);
  // Those of an instance; of an nn.Module, its parameters, buffers and submodules too.
  cpython::Types::Attributes attributes(cpython::Object object, size_t limit);

  // A frame that cannot be read has one variable, which says so.
  std::vector<ShownVariable> locals(const cpython::Frame& frame, size_t length);

  // Makes stacks show the paths of nn.Modules, autograd nodes and the tensor arguments of native
  // functions, and with a `length` the variables of Python frames. They use this object.
  void annotate(Conventions& conventions, std::optional<size_t> length);

 private:
  // The text of each object that has been shown. It is valid only while the target stands still.
  using ReprCache = std::unordered_map<Address, std::string>;

  std::vector<ShownVariable> locals(const cpython::Frame& frame, size_t length, ReprCache& cache);
  std::string parameter_name(Address impl);

  Process& process_;
  std::optional<cpython::Types> types_;
  std::optional<torch::Modules> modules_;
  torch::Tensors tensors_;
  autograd::Reader autograd_;
  std::optional<std::unordered_map<Address, std::string>> parameter_names_;
  cpython::Presenters presenters_;
};

}  // namespace pyext

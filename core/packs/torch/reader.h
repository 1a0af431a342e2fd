#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "inspect/values/array_objects.h"
#include "inspect/values/values.h"
#include "packs/torch/autograd/reader.h"
#include "packs/torch/modules.h"
#include "packs/torch/tensors.h"

namespace pyext::torch {

namespace distributed {
class Observer;
}  // namespace distributed

// Reads tensors, modules and the autograd engine, for one stop.
class Reader final : public ValueReader, public ArrayObjects {
 public:
  explicit Reader(Values& values);

  Tensors& tensors() { return tensors_; }
  autograd::Reader& autograd() { return autograd_; }
  // Only in a program with Python.
  distributed::Observer& observer();

  std::optional<tensor::View> view_of(cpython::Object object, const cpython::Type& type) override;
  std::optional<tensor::View> read_array(ArrayHandle array) override;
  std::optional<std::string> text_of(cpython::Object object, const cpython::Type& type) override;
  Members* members_of(cpython::Object object) override;
  bool hashes_as_address(const cpython::Type& type) override { return Tensors::is_tensor(type); }
  heap::HoldingsReader* holdings_reader() override;
  nans::Guide* nan_guide() override;
  cpython::Object object_of(ArrayHandle array) override;
  std::string source_of(std::string_view file) override;
  // The path of each frame's nn.Module in the model, or the lines that a kernel was compiled from.
  std::vector<Annotation> frame_annotations(const std::vector<cpython::Frame>& frames) override;
  // Adds autograd's nodes and the tensor arguments of native functions, and reads a rank's state.
  void annotate(Conventions& conventions) override;

 private:
  std::string parameter_name(Address impl);

  Values& values_;
  Tensors tensors_;
  autograd::Reader autograd_;
  std::shared_ptr<distributed::Observer> observer_;
  std::shared_ptr<heap::HoldingsReader> holdings_;
  std::shared_ptr<nans::Guide> nan_guide_;
  std::optional<Modules> modules_;  // nothing in a program without Python
  std::optional<std::unordered_map<Address, std::string>> parameter_names_;
};

}  // namespace pyext::torch

#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "packs/torch/autograd/state.h"
#include "packs/torch/tensors.h"

namespace pyext::autograd {

// Decodes the engine's objects, each from its address. A method throws ReadError if something else
// is there, and an Error if there is no layout of this torch.
class Reader {
 public:
  // Gives the name of a parameter by its TensorImpl; empty if it has none.
  using ParameterNames = std::function<std::string(Address)>;

  // `python` is null in a program without Python.
  Reader(torch::Tensors& tensors, const cpython::Python* python, ParameterNames parameter_names)
      : tensors_(tensors), python_(python), parameter_names_(std::move(parameter_names)) {}

  Memory& memory() { return tensors_.memory(); }
  Rtti& rtti() { return tensors_.rtti(); }
  const torch::EngineLayout& layout();

  bool is_node(Address address) { return rtti().type_of(address).is_a("torch::autograd::Node"); }
  // Whether it points to a living object of this class in torch::autograd.
  bool holds(libstdcxx::SharedPointer pointer, std::string_view type);

  Node node(Address address);
  // The nodes that it passes gradients to, with a null for each input that needs none.
  std::vector<Address> next_nodes(Address node);

  GraphTask graph_task(Address address);
  std::vector<Address> roots(const GraphTask& graph_task);
  // The nodes that the call needs. Nothing if it needs all, or the table of them is damaged.
  std::optional<std::unordered_set<Address>> needed_nodes(const GraphTask& graph_task);
  Waiting waiting(const GraphTask& graph_task);
  uint64_t count_waiting(const GraphTask& graph_task);

  Task task(Address address);
  // What is wrong with it goes into its problems.
  Queue queue(Address address);

 private:
  bool is_torch_source(std::string_view file);
  std::optional<ForwardLine> forward_line(Address metadata);
  Gradient gradient(Address impl);

  torch::Tensors& tensors_;
  const cpython::Python* python_;
  ParameterNames parameter_names_;
  std::optional<std::string> torch_folder_;
};

// From an entry of traceback.format_stack().
std::optional<ForwardLine> parse_traceback_entry(std::string_view entry);

}  // namespace pyext::autograd

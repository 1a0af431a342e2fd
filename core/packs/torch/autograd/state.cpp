#include "packs/torch/autograd/state.h"

namespace pyext::autograd {

std::string Node::label() const {
  constexpr std::string_view kNamespace = "torch::autograd::";
  const std::string bare = name.starts_with(kNamespace) ? name.substr(kNamespace.size()) : name;
  const std::string& detail = parameter.empty() ? leaf_shape : parameter;
  return detail.empty() ? bare : bare + " " + detail;
}

std::string Task::label() const {
  if (kind == Kind::kNode) return node.label();
  return kind == Kind::kWake ? "(a task that only wakes the thread)"
                             : "(a task that ends the thread)";
}

}  // namespace pyext::autograd

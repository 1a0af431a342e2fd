#pragma once

#include <string>
#include <string_view>

#include "inspect/stack/conventions.h"

namespace pyext::torch {

// Folds PyTorch's dispatcher, bindings and autograd engine.
std::vector<GlueRule> glue_rules();
std::vector<WrapperRule> wrapper_rules();

// Names an operator's frame as users know the operator.
void rename_operator(Site& site, Library& library);

// "aten::sum" for "sum_dim_IntList", the name of an operator's struct in at::_ops. That joins the
// operator and its overload with an underscore, which either may also contain; `strings`, the
// library's read-only data, has the true names.
std::string operator_name(std::string_view struct_name, std::string_view strings);

}  // namespace pyext::torch

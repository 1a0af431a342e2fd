#include "packs/torch/nans/operators.h"

#include <algorithm>
#include <initializer_list>

namespace pyext::torch {
namespace {

bool is_among(std::string_view node, std::initializer_list<std::string_view> operators) {
  return std::ranges::count(operators, node.substr(0, node.rfind("Backward"))) > 0;
}

// Its result has all elements of its input, and no others.
bool rearranges(std::string_view node) {
  return is_among(node, {"Alias", "Clone", "Expand", "Flip", "Permute", "ReshapeAlias", "Roll",
                         "Squeeze", "T", "Transpose", "UnsafeView", "Unsqueeze", "View"});
}

bool takes_a_part(std::string_view node) {
  return is_among(
      node, {"AsStrided", "Select", "Slice", "Split", "SplitWithSizes", "Unbind", "UnsafeSplit"});
}

bool is_arithmetic(std::string_view node) {
  return is_among(node, {"Add", "Mul", "Neg", "Rsub", "Sub"});
}

// Its backward multiplies or adds up every element of the gradient, and masks none. ReLU and
// `where` do mask, and Cat hands each input only a part.
bool mixes_whole_gradient(std::string_view node) {
  return is_among(node, {"Addmm",
                         "Bmm",
                         "Convolution",
                         "Div",
                         "Exp",
                         "Gelu",
                         "Log",
                         "LogSoftmax",
                         "Mean",
                         "Mm",
                         "NativeBatchNorm",
                         "NativeGroupNorm",
                         "NativeLayerNorm",
                         "Rsqrt",
                         "Sigmoid",
                         "Silu",
                         "Softmax",
                         "Sqrt",
                         "Sum",
                         "Tanh"});
}

}  // namespace

nans::Traits traits_of(std::string_view node) {
  const bool moves = rearranges(node) || takes_a_part(node);
  const bool casts = is_among(node, {"ToCopy"});
  return {
      .only_moves = moves,
      .only_casts = casts,
      .shows_inputs = rearranges(node) || is_arithmetic(node) || is_among(node, {"Cat", "Stack"}),
      .passes_gradient = moves || casts || is_arithmetic(node) || mixes_whole_gradient(node),
      .is_suspect = is_among(
          node, {"Acos",      "Acosh", "Asin",  "Atan2", "Atanh", "Div",   "Erfinv", "Exp",
                 "Fmod",      "Log",   "Log10", "Log1P", "Log2",  "Logit", "Pow",    "Reciprocal",
                 "Remainder", "Rsqrt", "Sqrt",  "Std",   "Var",   "Xlogy"})};
}

bool saves_its_result(std::string_view node) {
  return is_among(node, {"Exp", "Expm1", "LogSoftmax", "Reciprocal", "Relu", "Rsqrt", "SafeSoftmax",
                         "Sigmoid", "Softmax", "Sqrt", "Tan", "Tanh"});
}

bool always_saves(std::string_view node) {
  return saves_its_result(node) ||
         is_among(node, {"Addmm", "Bmm", "Convolution", "Embedding", "Gelu", "Log", "Mm", "MseLoss",
                         "NativeBatchNorm", "NativeLayerNorm", "Pow", "Silu"});
}

bool saves_scratch_memory(std::string_view node) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"CtcLoss", "EfficientAttention", "Rnn", "ThnnFused"},
      [&](std::string_view part) { return node.find(part) != std::string_view::npos; });
}

bool has_running_statistics(std::string_view node) {
  return node.find("BatchNorm") != std::string_view::npos;
}

}  // namespace pyext::torch

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inspect/nans/guide.h"
#include "inspect/tensor/statistics.h"

// What `print-tensor --find-nan` has found, as plain data.
namespace pyext::nans {

// An array or a number that was checked.
struct Item {
  std::string path;   // as print-tensor takes it in the selected frame
  std::string frame;  // whose variable leads to it; empty for a saved array
  int tid = 0;        // of that frame
  std::string saved_by;
  Role role = Role::kOther;
  size_t group = 0;  // the same for items that differ only in a position or a layer
  tensor::View view;
  tensor::Outliers nan;
  tensor::Outliers inf;
};

// The way to a part of a model: the model's own path, and then each step, such as ".layers".
using ModelPath = std::vector<std::string>;

// The operators of which one has made a NaN.
struct Span {
  enum class Pass : uint8_t { kForward, kBackward };

  struct Operator {
    std::string name;
    uint64_t sequence = 0;
    Address node;
    ModelPath module;  // whose parameters it uses; empty if it uses none
    std::string line;
    bool is_suspect = false;
    uint64_t checkpoint = 0;  // counted from the graph's input; 0 if it is no checkpoint
  };
  // The nearest use of a parameter at one end of the span, in the order of the forward pass.
  struct Bound {
    ModelPath module;
    bool is_inside = false;  // the operator that uses it is one of the span's

    bool operator==(const Bound&) const = default;
  };

  Pass pass = Pass::kForward;
  std::vector<Operator> operators;  // in the order of the forward pass
  std::optional<Bound> first;
  std::optional<Bound> last;
  bool is_in_one_call = false;  // of the innermost module that holds both bounds

  std::vector<Item> finite;  // that show where the NaN was not yet, the nearest first
  Item first_nan;
  std::vector<Item> sources;     // arrays with NaN that the operators take from outside the graph
  std::vector<Item> saved_nans;  // that the operators have computed, or perhaps taken
  bool has_outside_inputs = false;
  bool is_packed = false;    // hooks have replaced arrays that would have narrowed the span
  bool is_released = false;  // backward has freed arrays that would have narrowed the span
  bool is_masked = false;    // the NaN does not reach the end of its graph, or else `losses`

  std::vector<Item> losses;     // that the gradients are taken to have come from
  bool is_running = false;      // a backward pass from one of those is under way
  bool is_retained = false;     // nothing shows that backward has run from any of those
  bool is_conditional = false;  // there is a reason to doubt that the gradients came from those
  bool is_alternative = false;  // an earlier span explains the same gradients by other losses
};

// An item of a list of modules, such as "layers" and 7, or else one module with no number.
struct Layer {
  std::string name;  // within its model; empty for the items of the model itself
  std::optional<uint64_t> number;

  auto operator<=>(const Layer&) const = default;
};

// Which layers of a model have NaN in their parameters, in their gradients or in their buffers.
// Each list is in the model's order.
struct LayerStates {
  std::string model;
  Role role = Role::kParameter;
  std::vector<Layer> with_nan;
  std::vector<Layer> with_inf;  // and no NaN
  std::vector<Layer> clean;
  std::vector<Layer> unchecked;  // at least in part
  bool has_all_layers = true;  // false if some have no such array, as a frozen one has no gradient

  size_t count() const {
    return with_nan.size() + with_inf.size() + clean.size() + unchecked.size();
  }
};

struct Tally {
  uint64_t checked = 0;
  uint64_t with_nan = 0;
  uint64_t with_either = 0;  // NaN or Inf
};

struct Report {
  std::vector<Span> spans;  // the likeliest cause first
  std::vector<LayerStates> layers;
  std::vector<Item> items;  // with NaN, and then with only Inf; those of a group are together
  std::vector<Item> infinite_losses;  // results of a graph that have one element
  Tally arrays;
  Tally numbers;
  uint64_t threads = 0;
  uint64_t operators = 0;
  std::map<std::string, uint64_t> unchecked;  // arrays, by what follows "not checked, as"
  std::vector<std::string> gaps;              // sentences on all else that was not checked
};

std::string text_of(const ModelPath& path);

// The conclusions, and the evidence for each span. Without `all`, long lists are cut.
std::vector<std::string> conclusion_lines(const Report& report, bool all);
// Those, the items, and what was not checked. The lines hold the target's text, unescaped.
std::vector<std::string> report_lines(const Report& report, bool all);
// "loss <Tensor [] float32 cpu>: 1 NaN, the first at []"
std::string item_text(const Item& item);
// "In model, the gradients are NaN in layers 0-7. They are clean in layers 8-11."
std::string layers_sentence(const LayerStates& states);
// The first sentence on a span.
std::string headline(const Span& span);

}  // namespace pyext::nans

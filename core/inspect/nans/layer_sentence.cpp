#include <array>

#include "inspect/nans/report.h"
#include "support/text.h"

namespace pyext::nans {
namespace {

constexpr size_t kShownRuns = 6;

// "embed", "blocks.0 to blocks.7", and for the items of the model itself "layers 0-7".
std::string run_text(const Layer& first, uint64_t count) {
  if (!first.number) return first.name;
  const uint64_t last = *first.number + count - 1;
  if (first.name.empty())
    return count == 1 ? fmt::format("layer {}", last)
                      : fmt::format("layers {}-{}", *first.number, last);
  if (count == 1) return fmt::format("{}.{}", first.name, last);
  return fmt::format("{0}.{1} to {0}.{2}", first.name, *first.number, last);
}

std::string layers_text(const std::vector<Layer>& layers) {
  std::vector<std::string> runs;
  for (size_t start = 0, end = 0; start < layers.size(); start = end) {
    const Layer& first = layers[start];
    const uint64_t number = first.number.value_or(0);
    for (end = start + 1; first.number && end < layers.size() &&
                          layers[end] == Layer{first.name, number + (end - start)};)
      ++end;
    runs.push_back(run_text(first, end - start));
  }
  return list_some(std::move(runs), kShownRuns);
}

}  // namespace

std::string layers_sentence(const LayerStates& states) {
  std::string_view noun = states.role == Role::kGradient ? "gradients" : "parameters";
  if (states.role == Role::kBuffer) noun = "buffers";
  const std::array<std::pair<const std::vector<Layer>*, std::string_view>, 4> kinds{
      {{&states.with_nan, "are NaN"},
       {&states.with_inf, "have Inf"},
       {&states.clean, "are clean"},
       {&states.unchecked, "were not checked"}}};
  std::string text;
  for (const auto& [layers, verb] : kinds) {
    if (layers->empty()) continue;
    if (layers->size() == states.count() && states.has_all_layers)
      return fmt::format("In {}, the {} of all layers {}.", states.model, noun, verb);
    text += text.empty() ? fmt::format("In {}, the {}", states.model, noun) : " They";
    text += fmt::format(" {} in {}.", verb, layers_text(*layers));
  }
  return text;
}

}  // namespace pyext::nans

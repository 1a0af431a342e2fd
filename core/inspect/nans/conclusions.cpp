#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/nans/locator.h"
#include "support/text.h"

namespace pyext::nans {
namespace {

constexpr size_t kShownOperators = 8;
constexpr size_t kShownLayers = 6;

bool is_numbered(const std::string& step) {
  return number_in_step(step).has_value();
}

// "model.layers.7" of "model.layers.7.mlp".
std::string layer_text(ModelPath module) {
  const auto numbered = std::ranges::find_if(module, is_numbered);
  if (numbered != module.end()) module.erase(numbered + 1, module.end());
  return text_of(module);
}

std::string location_text(const Span& span) {
  if (!span.first) return span.last ? "in or before " + layer_text(span.last->module) : "";
  if (!span.last) return "in or after " + layer_text(span.first->module);
  const ModelPath common = common_start(span.first->module, span.last->module);
  if (span.first->module == span.last->module || std::ranges::any_of(common, is_numbered))
    return (span.is_in_one_call ? "in " : "in or between calls of ") + text_of(common);
  return fmt::format("in or between {} and {}", layer_text(span.first->module),
                     layer_text(span.last->module));
}

// " after model.a and before model.b"
std::string bounds_text(const Span& span) {
  if (span.first && span.first == span.last && span.first->is_inside && span.is_in_one_call)
    return " of " + text_of(span.first->module);
  std::string text;
  if (span.first)
    text = (span.first->is_inside ? " from " : " after ") + text_of(span.first->module);
  if (!span.last) return span.first && span.first->is_inside ? text + " on" : text;
  if (span.last->is_inside) return text + " up to " + text_of(span.last->module);
  if (span.first) text += span.first->is_inside ? " to" : " and";
  return text + " before " + text_of(span.last->module);
}

std::string operator_text(const Span::Operator& each) {
  std::string text = fmt::format("{} seq {}", each.name, each.sequence);
  if (!each.module.empty()) text += fmt::format(" [{}]", text_of(each.module));
  if (!each.line.empty()) text += " at " + each.line;
  return each.is_suspect ? text + " (a common cause)" : text;
}

// Of a long list, the common causes and those nearest to the first NaN.
void add_operators(const Span& span, bool all, std::vector<std::string>& lines) {
  const size_t count = span.operators.size();
  std::vector<size_t> shown(count);
  for (size_t i = 0; i < count; ++i)
    shown[i] = span.pass == Span::Pass::kForward ? count - 1 - i : i;
  std::ranges::stable_partition(shown, [&](size_t i) { return span.operators[i].is_suspect; });
  if (!all && count > kShownOperators + 1) shown.resize(kShownOperators);
  std::ranges::sort(shown);
  for (const size_t i : shown) lines.push_back("    " + operator_text(span.operators[i]));
  if (shown.size() < count)
    lines.push_back(fmt::format("    … and {} more", with_commas(count - shown.size())));
}

void add_span(const Span& span, bool all, std::vector<std::string>& lines) {
  const bool is_forward = span.pass == Span::Pass::kForward;
  const size_t count = span.operators.size();
  lines.push_back(headline(span));
  lines.push_back(fmt::format(
      "  {}{} made it{}:",
      count == 1 ? "The operator" : fmt::format("One of the {} operators", with_commas(count)),
      bounds_text(span),
      span.has_outside_inputs || !span.sources.empty() ? ", or took it from outside the graph"
                                                       : ""));
  add_operators(span, all, lines);
  for (const Item& source : span.sources) lines.push_back("  Input with NaN: " + item_text(source));
  for (const Item& finite :
       std::span(span.finite).first(all || span.finite.empty() ? span.finite.size() : 1))
    lines.push_back((is_forward ? "  Last finite: " : "  Last finite gradient: ") +
                    item_text(finite));
  lines.push_back((is_forward ? "  First NaN: " : "  First NaN gradient: ") +
                  item_text(span.first_nan));
  if (span.is_released) {
    lines.emplace_back(
        "  Backward has freed the tensors that would narrow this down. Look before backward(), or "
        "use break-on-nan.");
  }
}

// "embed", "layers 0-7" and "layers 9". A name that is `said` already is left out at the start.
std::string layers_text(const std::vector<Layer>& layers, const Layer* said = nullptr) {
  std::vector<std::string> runs;
  for (size_t start = 0, end = 0; start < layers.size(); start = end) {
    const Layer& first = layers[start];
    const uint64_t number = first.number.value_or(0);
    for (end = start + 1; first.number && end < layers.size() &&
                          layers[end] == Layer{first.name, number + (end - start)};)
      ++end;
    if (!first.number) {
      runs.push_back(first.name);
      continue;
    }
    const Layer* before = start > 0 ? &layers[start - 1] : said;
    const std::string name = first.name.empty() ? "layers" : first.name;
    std::string run = before && before->number && before->name == first.name ? "" : name + " ";
    run += std::to_string(number);
    runs.push_back(end - start == 1 ? run : fmt::format("{}-{}", run, number + (end - start) - 1));
  }
  return list_some(std::move(runs), kShownLayers);
}

std::string layers_sentence(const LayerStates& states) {
  std::string_view noun = states.role == Role::kGradient ? "gradients" : "parameters";
  if (states.role == Role::kBuffer) noun = "buffers";
  const std::array<std::pair<const std::vector<Layer>*, std::string_view>, 4> kinds{
      {{&states.with_nan, "are NaN"},
       {&states.with_inf, "have Inf"},
       {&states.clean, "are clean"},
       {&states.unchecked, "were not checked"}}};
  std::vector<std::string> clauses;
  const Layer* said = nullptr;
  for (const auto& [layers, verb] : kinds) {
    if (layers->empty()) continue;
    const std::string names = layers_text(*layers, said);
    const bool continues =
        said && said->number && layers->front().number && said->name == layers->front().name;
    const std::string subject = said ? "those of " : fmt::format("the {} of ", noun);
    clauses.push_back(fmt::format("{}{} {}", continues ? "" : subject, names, verb));
    said = &layers->back();
  }
  if (clauses.size() == 1 && states.has_all_layers) {
    return fmt::format("In {}, the {} of all layers {}.", states.model, noun,
                       states.with_nan.empty() ? "have Inf" : "are NaN");
  }
  if (clauses.size() > 1) clauses.back().insert(0, "and ");
  return fmt::format("In {}, {}.", states.model, fmt::join(clauses, ", "));
}

// What the gradients alone suggest, for a model whose graph is gone.
std::string gradients_hint(const LayerStates& states) {
  if (states.has_all_layers && states.clean.empty() && states.with_inf.empty()) {
    return "  A NaN in the loss does that, and so does clipping by the total norm after any one "
           "NaN. "
           "break-on-nan finds the first.";
  }
  const Layer& last = states.with_nan.back();
  const bool has_clean_next =
      last.number && std::ranges::count(states.clean, Layer{last.name, *last.number + 1}) > 0;
  if (!has_clean_next) return "";
  const std::string list = states.model + (last.name.empty() ? "" : ".") + last.name;
  return fmt::format(
      "  If the layers run in that order, backward made the NaN in or between {0}.{1} and {0}.{2}.",
      list, *last.number, *last.number + 1);
}

std::string plain_conclusion(const Report& report) {
  const uint64_t count = report.arrays.with_nan + report.numbers.with_nan;
  if (count == 0 || report.items.empty()) {
    const bool is_whole = report.unchecked.empty() && report.gaps.empty();
    return is_whole ? "No NaN was found."
                    : "No NaN was found, but not all could be checked: see below.";
  }
  const std::string& path = report.items.front().path;
  return count == 1 ? fmt::format("{} has NaN.", path)
                    : fmt::format("{} and {} have NaN.", path, count_of(count - 1, "other value"));
}

}  // namespace

std::string text_of(const ModelPath& path) {
  return fmt::format("{}", fmt::join(path, ""));
}

std::string headline(const Span& span) {
  const std::string location = location_text(span);
  const std::string where =
      fmt::format("the {} pass{}{}", span.pass == Span::Pass::kForward ? "forward" : "backward",
                  location.empty() ? "" : ", ", location);
  if (span.is_masked)
    return fmt::format("A NaN that does not reach the result was born in {}.", where);
  if (span.sources.empty()) return fmt::format("The NaN was born in {}.", where);
  return fmt::format("The NaN first shows in {}, and may have come with {}.", where,
                     span.sources.front().path);
}

std::vector<std::string> conclusion_lines(const Report& report, bool all) {
  std::vector<std::string> lines;
  const auto is_cause = [](const Span& span) { return !span.is_masked; };
  const bool has_cause = std::ranges::any_of(report.spans, is_cause);
  const auto has_nan = [](const LayerStates& states) { return !states.with_nan.empty(); };
  if (report.spans.empty() && std::ranges::none_of(report.layers, has_nan))
    lines.push_back(plain_conclusion(report));
  for (const Span& span : report.spans) {
    if (is_cause(span)) add_span(span, all, lines);
  }
  const bool has_nan_parameters = std::ranges::any_of(report.layers, [&](const LayerStates& each) {
    return each.role == Role::kParameter && has_nan(each);
  });
  for (const LayerStates& states : report.layers) {
    lines.push_back(layers_sentence(states));
    if (has_cause || has_nan_parameters || states.role != Role::kGradient || !has_nan(states))
      continue;
    if (std::string hint = gradients_hint(states); !hint.empty()) lines.push_back(std::move(hint));
  }
  for (const Span& span : report.spans) {
    if (!is_cause(span)) add_span(span, all, lines);
  }
  return lines;
}

}  // namespace pyext::nans

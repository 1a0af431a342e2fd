#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/nans/locator.h"
#include "support/text.h"

namespace pyext::nans {
namespace {

constexpr size_t kShownOperators = 8;
// A span that lacks evidence covers whole layers, and marks on all their norms would only mislead.
constexpr size_t kMostMarked = 3;
constexpr size_t kShownLosses = 3;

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

std::string operator_text(const Span::Operator& each, bool with_mark) {
  std::string text = fmt::format("{} seq {}", each.name, each.sequence);
  if (!each.module.empty()) text += fmt::format(" [{}]", text_of(each.module));
  if (!each.line.empty()) text += " at " + each.line;
  if (each.checkpoint > 0 && each.module.empty())
    text += fmt::format(" (checkpoint {}, counted from the input)", each.checkpoint);
  return with_mark && each.is_suspect ? text + " (a common cause)" : text;
}

size_t suspects_in(const Span& span) {
  return static_cast<size_t>(std::ranges::count(span.operators, true, &Span::Operator::is_suspect));
}

// Of a long list, the common causes and those nearest to the first NaN.
void add_operators(const Span& span, bool all, std::vector<std::string>& lines) {
  const size_t count = span.operators.size();
  std::vector<size_t> shown(count);
  for (size_t i = 0; i < count; ++i)
    shown[i] = span.pass == Span::Pass::kForward ? count - 1 - i : i;
  const bool with_marks = !(span.is_packed || span.is_released) || suspects_in(span) <= kMostMarked;
  if (with_marks)
    std::ranges::stable_partition(shown, [&](size_t i) { return span.operators[i].is_suspect; });
  if (!all && count > kShownOperators + 1) shown.resize(kShownOperators);
  std::ranges::sort(shown);
  for (const size_t i : shown)
    lines.push_back("    " + operator_text(span.operators[i], with_marks));
  if (shown.size() < count)
    lines.push_back(fmt::format("    … and {} more", with_commas(count - shown.size())));
}

std::string paths_text(const std::vector<Item>& items) {
  std::vector<std::string> paths;
  std::ranges::transform(items, std::back_inserter(paths), &Item::path);
  return list_some(std::move(paths), kShownLosses);
}

// What a backward span takes for granted.
void add_assumptions(const Span& span, std::vector<std::string>& lines) {
  if (span.is_running || span.losses.empty()) return;
  const std::string losses = paths_text(span.losses);
  if (!span.is_conditional) {
    lines.push_back(fmt::format("  This assumes that the gradients came only from {}.", losses));
  } else if (span.is_retained) {
    lines.push_back(fmt::format(
        "  The graph of {} still has its saved tensors, so the gradients may be those of an "
        "earlier step.",
        losses));
  } else if (suspects_in(span) == 0) {
    lines.emplace_back(
        "  No common cause is among these operators. If the loss had other terms that no variable "
        "holds, their graphs are gone, and one of them may have made it.");
  }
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
  for (const Item& saved : span.saved_nans)
    lines.push_back("  Saved with NaN: " + item_text(saved));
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
  } else if (span.is_packed) {
    lines.emplace_back(
        "  Checkpointing or offloading hides the tensors that would narrow this down. "
        "break-on-nan stops at the operator.");
  }
  if (!is_forward) add_assumptions(span, lines);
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

std::string infinite_losses_text(const Report& report) {
  return paths_text(report.infinite_losses) +
         (report.infinite_losses.size() == 1 ? " is Inf" : " are Inf");
}

// An infinite mask or a best score so far is meant, and gets no advice.
void add_infinities(const Report& report, std::vector<std::string>& lines) {
  const bool has_nan = report.arrays.with_nan + report.numbers.with_nan > 0;
  if (has_nan && !report.infinite_losses.empty())
    lines.push_back(infinite_losses_text(report) + ".");
  if (!report.infinite_losses.empty() || (!has_nan && !report.layers.empty()))
    lines.emplace_back("  `break-on-nan --inf` stops where an infinity is made.");
}

std::string plain_conclusion(const Report& report) {
  const uint64_t count = report.arrays.with_nan + report.numbers.with_nan;
  if (count == 0 || report.items.empty()) {
    const bool is_whole = report.unchecked.empty() && report.gaps.empty();
    if (!report.infinite_losses.empty()) {
      return fmt::format("No NaN was found{}, but {}.", is_whole ? "" : " in what could be checked",
                         infinite_losses_text(report));
    }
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
  const auto losses_or = [&](const char* unnamed) {
    return span.losses.empty() ? unnamed : paths_text(span.losses);
  };
  std::string subject = "The NaN";
  if (span.is_masked) {
    subject = "A NaN that does not reach " + losses_or("the result");
  } else if (span.is_conditional) {
    subject = fmt::format("If {}the gradients came only from {}, the NaN",
                          span.is_alternative ? "instead " : "", losses_or("this graph"));
  }
  if (span.sources.empty()) return fmt::format("{} was born in {}.", subject, where);
  return fmt::format("{} first shows in {}, and may have come with {}.", subject, where,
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
  add_infinities(report, lines);
  for (const Span& span : report.spans) {
    if (!is_cause(span)) add_span(span, all, lines);
  }
  return lines;
}

}  // namespace pyext::nans

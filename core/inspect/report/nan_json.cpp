#include "inspect/report/nan_json.h"

#include "inspect/report/json.h"

namespace pyext {
namespace {

using json::Json;

constexpr int kNanFormat = 1;

std::string_view role_name(nans::Role role) {
  constexpr std::array<std::string_view, 7> kNames{"parameter", "gradient", "buffer", "module",
                                                   "other",     "float",    "saved"};
  return kNames.at(static_cast<size_t>(role));
}

template <class Items, class Convert>
Json converted(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json nan_item_json(const nans::Item& item) {
  const auto first = [&](const tensor::Outliers& outliers) {
    return outliers.count == 0 ? Json() : Json(tensor::unravel(outliers.first, item.view.shape));
  };
  return {{"path", item.path},
          {"role", role_name(item.role)},
          {"frame", json::or_null(item.frame)},
          {"tid", json::or_null(item.tid)},
          {"saved_by", json::or_null(item.saved_by)},
          {"type", item.view.kind},
          {"shape", item.view.shape},
          {"dtype", item.view.dtype.name},
          {"nan", item.nan.count},
          {"first_nan", first(item.nan)},
          {"inf", item.inf.count},
          {"first_inf", first(item.inf)}};
}

Json span_bound_json(const std::optional<nans::Span::Bound>& bound) {
  if (!bound) return {};
  return {{"module", nans::text_of(bound->module)}, {"inside", bound->is_inside}};
}

Json span_operator_json(const nans::Span::Operator& each) {
  return {{"name", each.name},
          {"sequence_nr", each.sequence},
          {"address", hex(each.node)},
          {"module", json::or_null(std::string_view(nans::text_of(each.module)))},
          {"line", json::or_null(each.line)},
          {"checkpoint", each.checkpoint == 0 ? Json() : Json(each.checkpoint)},
          {"common_cause", each.is_suspect}};
}

Json span_json(const nans::Span& span) {
  return {{"pass", span.pass == nans::Span::Pass::kForward ? "forward" : "backward"},
          {"message", nans::headline(span)},
          {"first", span_bound_json(span.first)},
          {"last", span_bound_json(span.last)},
          {"operators", converted(span.operators, span_operator_json)},
          {"finite", converted(span.finite, nan_item_json)},
          {"first_nan", nan_item_json(span.first_nan)},
          {"sources", converted(span.sources, nan_item_json)},
          {"saved_nans", converted(span.saved_nans, nan_item_json)},
          {"losses", converted(span.losses, nan_item_json)},
          {"conditional", span.is_conditional},
          {"packed", span.is_packed},
          {"released", span.is_released},
          {"masked", span.is_masked}};
}

std::string layer_name(const nans::Layer& layer) {
  if (!layer.number) return layer.name;
  return fmt::format("{}{}{}", layer.name, layer.name.empty() ? "" : ".", *layer.number);
}

Json layer_states_json(const nans::LayerStates& states) {
  return {{"model", states.model},
          {"role", role_name(states.role)},
          {"nan", converted(states.with_nan, layer_name)},
          {"inf", converted(states.with_inf, layer_name)},
          {"clean", converted(states.clean, layer_name)},
          {"unchecked", converted(states.unchecked, layer_name)}};
}

Json tally_json(const nans::Tally& tally) {
  return {{"checked", tally.checked}, {"nan", tally.with_nan}, {"nan_or_inf", tally.with_either}};
}

}  // namespace

std::string nans_as_json(const nans::Report& report) {
  const auto reason_json = [](const auto& each) {
    return Json{{"reason", each.first}, {"count", each.second}};
  };
  std::string out =
      json::dump({{"format", kNanFormat},
                  {"conclusion", nans::conclusion_lines(report, false).at(0)},
                  {"spans", converted(report.spans, span_json)},
                  {"layers", converted(report.layers, layer_states_json)},
                  {"infinite_losses", converted(report.infinite_losses, nan_item_json)},
                  {"tensors", tally_json(report.arrays)},
                  {"floats", tally_json(report.numbers)},
                  {"unchecked", converted(report.unchecked, reason_json)},
                  {"notes", report.gaps}});
  json::add_array(out, "values", report.items, [](std::string& text, const nans::Item& item) {
    text += json::dump(nan_item_json(item));
  });
  return out + "\n";
}

}  // namespace pyext

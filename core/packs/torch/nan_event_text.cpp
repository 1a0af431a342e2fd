#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/stack/library_path.h"
#include "packs/torch/nan_event.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

std::string in_module(const CallPlace& place) {
  if (place.module.empty()) return "";
  const std::string text = (place.is_guess ? " in or just before " : " in ") + place.module;
  return place.module == place.module_class ? text
                                            : fmt::format("{} ({})", text, place.module_class);
}

std::string operand_text(const NanOperand& operand) {
  if (operand.dtype.empty()) return operand.value;
  std::string text = fmt::format("{} ({})", operand.dtype, fmt::join(operand.shape, ", "));
  if (operand.device != "cpu") text += " on " + operand.device;
  if (operand.nans > 0) text += fmt::format(", {} NaN", with_commas(operand.nans));
  const uint64_t negative = operand.negative_infinities;
  if (operand.infinities > negative) {
    text += fmt::format(", {} {}Inf", with_commas(operand.infinities - negative),
                        negative > 0 ? "+" : "");
  }
  if (negative > 0) text += fmt::format(", {} -Inf", with_commas(negative));
  const bool has_others = operand.nans + operand.infinities > 0;
  if (!operand.least.empty()) {
    text += has_others ? ", the rest " : ", ";
    text += operand.least == operand.most ? "all " + operand.least
                                          : fmt::format("{} to {}", operand.least, operand.most);
  }
  if (operand.object) text += fmt::format(", at {:#x}", operand.object.value());
  return text;
}

void add_operands(const NanEvent& event, std::vector<std::string>& lines) {
  size_t width = event.result.name.size();
  for (const NanOperand& each : event.inputs) width = std::max(width, each.name.size());
  const auto add = [&](const NanOperand& each) {
    lines.push_back(fmt::format("  {:<{}} = {}", each.name, width, operand_text(each)));
  };
  std::ranges::for_each(event.inputs, add);
  if (event.inputs_left_out > 0)
    lines.push_back(fmt::format("  and {}", count_of(event.inputs_left_out, "more input")));
  add(event.result);

  std::vector<std::string> elements;
  for (const NanOperand& each : event.inputs) {
    if (!each.element.empty()) elements.push_back(fmt::format("{} is {}", each.name, each.element));
  }
  if (event.index.empty()) return;
  lines.push_back(fmt::format("  The first is {}[{}]{}.", event.result.name,
                              fmt::join(event.index, ", "),
                              elements.empty() ? "" : ", where " + list_of(elements)));
}

void add_cause(const NanEvent& event, std::vector<std::string>& lines) {
  // Of a large tensor that was overwritten, only the range is known.
  const auto has_inf = [](const NanOperand& each) {
    return each.infinities > 0 || each.least == "-inf" || each.most == "inf";
  };
  if (event.has_masked_row) {
    lines.emplace_back("  A whole row of the input is -inf, as with a fully masked row.");
  } else if (!event.is_infinity && std::ranges::any_of(event.inputs, has_inf)) {
    lines.push_back(fmt::format(
        "  An input has an infinity.{}",
        event.checks_infinities ? "" : " `break-on-nan --inf` stops where one is made."));
  }
}

void add_code_lines(const CallPlace& place, std::vector<std::string>& lines) {
  for (const CodeLine& each : place.lines) {
    lines.push_back(fmt::format("    {} at {}:{}", each.function,
                                library_path(each.file).value_or(base_name(each.file)), each.line));
    if (!each.source.empty()) lines.push_back("        " + each.source);
  }
}

void add_forward(const NanEvent& event, std::vector<std::string>& lines) {
  if (event.node.ends_with("AccumulateGrad")) return;  // It has no forward call.
  if (!event.forward) {
    lines.emplace_back("  pyext did not see this node's forward call. It will in the next step.");
    return;
  }
  if (event.forward->lines.empty()) return;  // An earlier backward pass has made the node.
  lines.emplace_back(event.forward->is_guess ? "  Its forward call was at or just before:"
                                             : "  Its forward call was at:");
  add_code_lines(*event.forward, lines);
}

// A checkpoint runs a module's forward within a backward node.
bool is_forward_call(const NanEvent& event) {
  return event.node.empty() || (!event.node_has_ended && !event.place.module.empty());
}

}  // namespace

std::string nan_heading(const NanEvent& event) {
  const std::string_view what = event.is_infinity ? "an infinity" : "a NaN";
  const bool is_forward = is_forward_call(event);
  const std::string where =
      in_module(is_forward ? event.place : event.forward.value_or(CallPlace()));
  if (event.kind == NanEvent::Kind::kArrival) {
    return fmt::format(
        "a NaN that no checked operator made has reached {}{}{}. The program goes on.", event.name,
        is_forward ? "" : " of " + event.node, where);
  }
  if (event.kind == NanEvent::Kind::kFunction)
    return fmt::format("{} returned {}{}", event.name, what, where);
  if (is_forward) return fmt::format("{} made {}{}", event.name, what, where);
  return fmt::format("the backward node {} made {}{}", event.node, what, where);
}

std::vector<std::string> nan_details(const NanEvent& event) {
  std::vector<std::string> lines;
  if (event.kind == NanEvent::Kind::kArrival) {
    for (const NanOperand& each : event.inputs)
      lines.push_back(fmt::format("  {} = {}", each.name, operand_text(each)));
    add_code_lines(is_forward_call(event) ? event.place : event.forward.value_or(event.place),
                   lines);
    lines.emplace_back(
        "  It came with the data, from native or compiled code, from uninitialized memory or a "
        "fill, "
        "or it is older than break-on-nan.");
    if (event.is_last_arrival) lines.emplace_back("  pyext reports no more of these.");
    return lines;
  }
  if (event.kind == NanEvent::Kind::kFunction) {
    lines.emplace_back("  Its inputs had none, and none of the operators that it called made one.");
  } else if (!is_forward_call(event)) {
    lines.push_back(fmt::format("  It did so with {}:", event.name));
  }
  add_operands(event, lines);
  add_cause(event, lines);
  if (is_forward_call(event)) {
    if (!event.node.empty()) lines.push_back("  This forward call runs within " + event.node + ".");
    return lines;
  }
  add_forward(event, lines);
  lines.emplace_back("The thread is now at:");
  return lines;
}

}  // namespace pyext::torch

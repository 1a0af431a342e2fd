#include <algorithm>

#include "inspect/nans/report.h"
#include "inspect/tensor/format.h"
#include "support/text.h"

namespace pyext::nans {
namespace {

constexpr size_t kShownInGroup = 4;
constexpr size_t kShownGroups = 20;  // with NaN, and as many with Inf

std::string_view group_noun(Role role) {
  switch (role) {
    case Role::kParameter:
      return "parameters of that model";
    case Role::kGradient:
      return "gradients of that model";
    case Role::kBuffer:
      return "buffers of that model";
    case Role::kSaved:
      return "saved tensors";
    default:
      return "like these";
  }
}

// Returns whether it has left any out.
bool add_item_lines(std::span<const Item> items, bool all, std::vector<std::string>& lines) {
  bool is_cut = false;
  for (size_t groups = 0; !items.empty(); ++groups) {
    if (!all && groups == kShownGroups) {
      lines.push_back(fmt::format("… and {}", count_of(items.size(), "other value")));
      return true;
    }
    const auto size = static_cast<size_t>(
        std::ranges::find_if(items,
                             [&](const Item& each) { return each.group != items[0].group; }) -
        items.begin());
    const size_t shown = all || size <= kShownInGroup + 1 ? size : kShownInGroup;
    for (const Item& item : items.first(shown))
      lines.push_back((item.frame.empty() ? "In a graph" : item.frame) + ": " + item_text(item));
    if (shown < size) {
      lines.push_back(
          fmt::format("  … and {} more {}", with_commas(size - shown), group_noun(items[0].role)));
      is_cut = true;
    }
    items = items.subspan(size);
  }
  return is_cut;
}

void add_coverage(const Report& report, std::vector<std::string>& lines) {
  const auto add_tally = [&](const Tally& tally, std::string_view noun) {
    lines.push_back(fmt::format("NaN or Inf in {} of {}.", with_commas(tally.with_either),
                                count_of(tally.checked, noun)));
  };
  add_tally(report.arrays, "tensor");
  if (report.numbers.checked > 0) add_tally(report.numbers, "float");
  for (const auto& [why, count] : report.unchecked)
    lines.push_back(fmt::format("{} not checked, as {}.", with_commas(count), why));
  std::ranges::copy(report.gaps, std::back_inserter(lines));
  const std::string graphs =
      report.operators == 0
          ? ""
          : fmt::format(" and what {} saved", count_of(report.operators, "operator"));
  lines.push_back(fmt::format(
      "Searched the variables of {}{}, but not what only native code or a library's module holds.",
      count_of(report.threads, "thread"), graphs));
}

}  // namespace

std::string item_text(const Item& item) {
  std::string text = item.path + " " + tensor::heading(item.view);
  const std::string found = tensor::outliers_text({.nan = item.nan, .inf = item.inf}, item.view);
  if (item.role == Role::kNumber) return text + (item.nan.count > 0 ? ": 1 NaN" : ": 1 Inf");
  if (!found.empty()) text += ": " + found;
  return item.saved_by.empty() ? text : fmt::format("{} (saved by {})", text, item.saved_by);
}

std::vector<std::string> report_lines(const Report& report, bool all) {
  std::vector<std::string> lines = conclusion_lines(report, all);
  const auto only_inf =
      std::ranges::find_if(report.items, [](const Item& item) { return item.nan.count == 0; });
  bool is_cut = false;
  for (const std::span<const Item> items :
       {std::span(report.items.begin(), only_inf), std::span(only_inf, report.items.end())}) {
    if (items.empty()) continue;
    lines.emplace_back();
    if (add_item_lines(items, all, lines)) is_cut = true;
  }
  if (is_cut) lines.emplace_back("--all lists every one.");
  lines.emplace_back();
  add_coverage(report, lines);
  return lines;
}

}  // namespace pyext::nans

#include "inspect/report/suspended_text.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kStacksNamed = 6;

// All that the text shows of a stack, apart from names.
struct SuspendedLook {
  int tid = 0;
  std::vector<const Site*> sites;
  std::vector<std::string_view> texts;

  bool operator<(const SuspendedLook& other) const {
    return std::tie(tid, sites, texts) < std::tie(other.tid, other.sites, other.texts);
  }
};

SuspendedLook suspended_look(const SuspendedStack& stack) {
  SuspendedLook look{stack.tid, {}, {stack.kind, stack.awaited.text}};
  look.texts.insert(look.texts.end(), stack.notes.begin(), stack.notes.end());
  for (const Frame& frame : stack.frames) {
    look.sites.push_back(frame.site.get());
    if (!frame.locals) continue;
    for (const ShownVariable& variable : *frame.locals)
      look.texts.insert(look.texts.end(), {variable.name, variable.value});
  }
  return look;
}

// "Task-2" comes before "Task-10".
bool is_named_earlier(const SuspendedStack* left, const SuspendedStack* right) {
  return std::pair(left->name.size(), std::string_view(left->name)) <
         std::pair(right->name.size(), std::string_view(right->name));
}

std::string stack_names(const SuspendedGroup& group) {
  std::vector<std::string> names;
  for (const SuspendedStack* each : group) {
    if (!each->name.empty()) names.push_back('"' + each->name + '"');
  }
  if (names.empty()) return "";
  if (group.size() == 1) return " " + names[0];
  if (std::ranges::count(names, names[0]) == std::ssize(group)) return " (each " + names[0] + ")";
  return " (" + list_some(std::move(names), kStacksNamed) + ")";
}

}  // namespace

SuspendedGroups::SuspendedGroups(const std::vector<SuspendedStack>& stacks, bool alone) {
  std::map<SuspendedLook, size_t> positions;
  for (const SuspendedStack& stack : stacks) {
    check_interrupt();
    std::vector<SuspendedGroup>& groups = by_thread_[stack.tid];
    const size_t position =
        alone || stack.caller
            ? groups.size()
            : positions.try_emplace(suspended_look(stack), groups.size()).first->second;
    if (position == groups.size()) groups.emplace_back();
    groups[position].push_back(&stack);
  }
}

std::vector<SuspendedGroup> SuspendedGroups::take(int tid) {
  const auto node = by_thread_.extract(tid);
  if (!node) return {};
  std::vector<SuspendedGroup> groups = std::move(node.mapped());
  for (SuspendedGroup& group : groups) std::ranges::stable_sort(group, is_named_earlier);
  std::ranges::stable_sort(groups, [](const SuspendedGroup& left, const SuspendedGroup& right) {
    return left.size() != right.size() ? left.size() < right.size()
                                       : is_named_earlier(left.front(), right.front());
  });
  return groups;
}

std::vector<SuspendedGroup> SuspendedGroups::take_rest() {
  std::vector<SuspendedGroup> rest;
  while (!by_thread_.empty())
    std::ranges::move(take(by_thread_.begin()->first), std::back_inserter(rest));
  return rest;
}

std::string awaited_with_names(const Awaited& awaited) {
  std::vector<std::string> names;
  names.reserve(awaited.others.size());
  for (const Awaited::Other& other : awaited.others) names.push_back('"' + other.name + '"');
  if (names.empty()) return awaited.text;
  return fmt::format("{} ({})", awaited.text, list_some(std::move(names), kStacksNamed));
}

std::string suspended_heading(const SuspendedGroup& group, const Style& style) {
  const SuspendedStack& stack = *group.front();
  const bool one = group.size() == 1;
  std::string heading =
      one ? "Suspended " + stack.kind : count_of(group.size(), "suspended " + stack.kind);
  heading += stack_names(group);
  if (stack.tid != 0) heading += fmt::format(" of thread {}", stack.tid);
  if (stack.awaited.text.empty()) return style.heading(heading);
  const bool for_the_same = std::ranges::all_of(group, [&](const SuspendedStack* each) {
    return each->awaited.others == stack.awaited.others;
  });
  return fmt::format(
      "{}: {} for {}", style.heading(heading), one ? "waits" : "each waits",
      Style::plain(for_the_same ? awaited_with_names(stack.awaited) : stack.awaited.text));
}

}  // namespace pyext

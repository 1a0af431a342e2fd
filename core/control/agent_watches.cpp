#include "control/agent_watches.h"

#include <algorithm>

#include "control/agent_channel.h"
#include "control/module_line.h"
#include "control/python_place.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext::control {
namespace {

std::string remark_as_text(std::string_view command, const AgentWatch::Report& report) {
  std::string text = Style::plain(fmt::format("{}: {}", command, report.description)) + "\n";
  for (const std::string& line : report.details) text += Style::plain(line) + "\n";
  return text;
}

}  // namespace

int AgentWatches::add(AgentWatch watch) {
  added_.push_back(watch.command);
  watch.id = static_cast<int>(added_.size());
  watch.number = static_cast<int>(std::ranges::count(added_, watch.command));
  return watches_.emplace_back(std::move(watch)).number;
}

void AgentWatches::remove(std::string_view command, const std::vector<int>& numbers) {
  for (const int number : numbers) {
    if (std::ranges::none_of(watches_, [&](const AgentWatch& each) {
          return each.command == command && each.number == number;
        }))
      throw Error("there is no {0} {1}. See `{0} --list`.", command, number);
  }
  std::erase_if(watches_, [&](const AgentWatch& each) {
    return each.command == command &&
           (numbers.empty() || std::ranges::count(numbers, each.number) > 0);
  });
}

std::string AgentWatches::list(std::string_view command) const {
  std::string text;
  for (const AgentWatch& each : watches_) {
    if (each.command == command)
      text += fmt::format("{:<3} {}: matched {}\n", each.number, each.description,
                          count_of(each.hits, "time"));
  }
  return text.empty() ? fmt::format("There is no {}.\n", command) : text;
}

std::string AgentWatches::settings() const {
  std::string items;
  for (const AgentWatch& each : watches_)
    items +=
        fmt::format("({},'{}','{}',{{{}}}),", each.id, each.module, each.library, each.options);
  return items.empty() ? "" : fmt::format("'watches':[{}],", items);
}

Action AgentWatches::on_message(const Message& message, Host& host) {
  const bool stops = message.kind == "watch";
  const AgentWatch* first = nullptr;
  for (const std::string_view word : split(message.numbers, ' ')) {
    const auto found = std::ranges::find(watches_, parse_signed(word).value_or(0), &AgentWatch::id);
    if (found == watches_.end()) continue;  // It has been deleted meanwhile.
    if (stops) ++found->hits;
    if (!first) first = &*found;
  }
  if (!first) return {};
  StopPlace place = python_place(host);
  AgentWatch::Report report = first->read(message.text, host.stop(), place.stacks.threads.at(0));
  if (!stops) return Action::notify(remark_as_text(first->command, report));
  remove_module_paths(place.stacks.threads.at(0).frames);
  return {{PackWatchHit{first->command, first->number, std::move(report.description),
                        std::move(report.details)}},
          std::move(place)};
}

}  // namespace pyext::control

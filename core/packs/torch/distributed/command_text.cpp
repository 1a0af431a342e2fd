#include "packs/torch/distributed/command_text.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "inspect/stack/collectives.h"
#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

// "float32[4], 8 x int64[2, 3]".
std::string operand_list(const std::vector<Operand>& operands) {
  constexpr size_t kMostShown = 3;
  std::vector<std::string> parts;
  for (auto first = operands.begin(); first != operands.end();) {
    if (parts.size() == kMostShown) {
      parts.push_back(fmt::format("{} more", operands.end() - first));
      break;
    }
    const auto end =
        std::find_if(first, operands.end(), [&](const Operand& each) { return each != *first; });
    parts.push_back(fmt::format("{}{}[{}]",
                                end - first > 1 ? fmt::format("{} x ", end - first) : "",
                                first->dtype, fmt::join(first->sizes, ", ")));
    first = end;
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string tensors_column(const Operation& operation) {
  if (operation.inputs.empty()) return operand_list(operation.outputs);
  if (operation.outputs.empty() || operation.outputs == operation.inputs)
    return operand_list(operation.inputs);
  return operand_list(operation.inputs) + " -> " + operand_list(operation.outputs);
}

std::string name_column(const Operation& operation) {
  std::string text = operation.name.empty() ? "collective" : operation.name;
  if (operation.peer) {
    constexpr std::array<std::string_view, 3> kByKind{"with root", "to", "from"};
    text += fmt::format(" {} {}", kByKind.at(static_cast<size_t>(operation.kind)), *operation.peer);
  }
  if (operation.tag.value_or(0) != 0) text += fmt::format(", tag {}", operation.tag.value_or(0));
  return text;
}

std::string state_column(const Operation& operation) {
  if (operation.state == Operation::State::kFailed) return "failed";
  if (operation.state == Operation::State::kFinished) return "finished";
  return operation.is_awaited ? "awaited" : "pending";
}

std::string time_column(const Operation& operation, std::optional<double> now) {
  constexpr double kLatest = 1e10;
  if (!operation.issued || *operation.issued <= 0 || *operation.issued > kLatest) return "";
  if (now) return fmt::format("{:.1f} s ago", std::max(*now - *operation.issued, 0.0));
  return fmt::format("{:%F %T} UTC", fmt::gmtime(static_cast<std::time_t>(*operation.issued)));
}

std::string place_column(const SourcePlace& place, const ShortPaths& paths) {
  if (place.file.empty()) return "";
  const Site site{.kind = FrameKind::kPython, .file = place.file};
  return fmt::format("{} at {}:{}", place.function, paths.of(site), place.line);
}

std::string group_heading(const ProcessGroup& group) {
  std::string text = "Group " + group.name;
  if (!group.description.empty()) text += fmt::format(" ({})", group.description);
  std::vector<std::string> facts;
  if (!group.members.empty()) facts.push_back(ranks_text(group.members));
  if (!group.backend.empty()) facts.push_back(group.backend);
  if (group.last_issued) {
    facts.push_back(*group.last_issued == 0
                        ? "no collective yet"
                        : fmt::format("last collective #{}", *group.last_issued));
  }
  return facts.empty() ? text : fmt::format("{}: {}", text, fmt::join(facts, "; "));
}

std::string operation_table(const std::vector<Operation>& operations, std::optional<double> now,
                            const ShortPaths& paths, const Style& style) {
  using Row = std::array<std::string, 6>;
  std::vector<Row> rows;
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Operation& each : operations) {
    const Row& row =
        rows.emplace_back(Row{each.sequence ? fmt::format("#{}", *each.sequence) : "",
                              name_column(each), state_column(each), time_column(each, now),
                              tensors_column(each), place_column(each.place, paths)});
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), row.at(i).size());
  }
  std::string text;
  for (size_t index = 0; index < rows.size(); ++index) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (widths.at(i) > 0) line += fmt::format("  {:<{}}", rows[index].at(i), widths.at(i));
    }
    line.resize(line.find_last_not_of(' ') + 1);
    const bool is_finished = operations[index].state == Operation::State::kFinished;
    text += (is_finished ? Style::plain(line) : style.warning(line)) + "\n";
  }
  return text;
}

}  // namespace

std::string collectives_as_text(const JobRole& role, std::optional<double> now,
                                const ShortPaths& paths, const Style& style) {
  const RankState& state = *role.state;
  std::string text;
  if (role.rank) {
    text = fmt::format("Rank {}", *role.rank);
    if (role.world_size) text += fmt::format(" of {}", *role.world_size);
    if (state.rendezvous) text += fmt::format(", which waits in {}", state.rendezvous->function);
    text = Style::plain(text) + "\n";
  }
  for (const ProcessGroup& group : state.groups) {
    text += "\n" + style.heading(group_heading(group)) + "\n" +
            operation_table(group.operations, now, paths, style);
  }
  if (!state.how_to_record.empty()) text += "\n" + Style::plain(state.how_to_record) + "\n";
  return text;
}

}  // namespace pyext::torch::distributed

#include <algorithm>

#include "frontends/commands/groups.h"
#include "inspect/cpython/source.h"
#include "inspect/report/stack_text.h"
#include "inspect/target/target_files.h"
#include "packs/selected_frame.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr int64_t kListedAround = 5;
constexpr size_t kMostKeptLines = 50'000;

std::optional<size_t> number_operand(const Arguments& arguments) {
  if (arguments.operands.empty()) return std::nullopt;
  if (const auto number = parse_unsigned(arguments.expression())) return number;
  throw Error("\"{}\" is not a number of 0 or more.", arguments.expression());
}

void show(Context& context, const SelectedFrame& selected, size_t position) {
  context.print(frame_as_text(selected.stacks(), position, context.style()));
}

void choose(Context& context, SelectedFrame& selected, size_t position) {
  const bool followed = selected.select(position);
  show(context, selected, position);
  if (!followed)
    context.print("The debugger has no such frame, so its own selection has not moved.\n");
}

void move(Context& context, const Arguments& arguments, bool outward) {
  size_t steps = number_operand(arguments).value_or(1);
  auto selected = SelectedFrame::or_callers(context, true);
  const std::vector<Frame>& frames = selected.frames();
  const size_t start = outward ? selected.position() : selected.find().value_or(frames.size());
  size_t position = start;
  // Counting down from 0 wraps around, and so ends the loop too.
  for (size_t i = outward ? start + 1 : start - 1; steps > 0 && i < frames.size();
       outward ? ++i : --i) {
    if (!frames[i].python) continue;
    position = i;
    --steps;
  }
  if (position == frames.size()) position = selected.position();
  if (position == start && steps > 0) {
    throw Error("this is the {} Python frame.", outward ? "outermost" : "innermost");
  }
  choose(context, selected, position);
}

void select_by_number(Context& context, const Arguments& arguments) {
  const auto wanted = number_operand(arguments);
  if (!wanted) {
    const auto current = SelectedFrame::or_callers(context, true);
    show(context, current, current.position());
    return;
  }
  SelectedFrame selected(context, true);
  const std::vector<Frame>& frames = selected.frames();
  for (size_t position = 0; position < frames.size(); ++position) {
    if (frames[position].folded || frames[position].number != *wanted) continue;
    choose(context, selected, position);
    return;
  }
  throw Error(
      "there is no frame {}: py-native-bt shows {}, from 0.", *wanted,
      count_of(static_cast<size_t>(std::ranges::count(frames, false, &Frame::folded)), "frame"));
}

std::pair<int64_t, int64_t> lines_to_list(const std::string& range, int64_t current) {
  if (range.empty()) return {current - kListedAround, current + kListedAround};
  const auto parts = split(range, ',');
  const auto first = parse_signed(trim(parts.front()));
  const auto last = parse_signed(trim(parts.back()));
  if (parts.size() > 2 || !first || !last || *last < *first || *first > INT32_MAX) {
    throw Error("\"{}\" is no range of lines. Give START, or START,END.", range);
  }
  return {*first, parts.size() == 1 ? *first + (2 * kListedAround) : *last};
}

void list_source(Context& context, const Arguments& arguments) {
  const auto selected = SelectedFrame::or_callers(context);
  const Site& site = *selected.frame().site;
  const auto [first, last] = lines_to_list(arguments.expression(), site.line);
  Target& target = context.stop().process().target();
  cpython::Sources sources(target);
  std::vector<std::string> lines = sources.lines(site.file);
  if (lines.empty())
    lines = context.stop().values().kept_source(*selected.frame().python->code, 0, kMostKeptLines);
  const auto count = static_cast<int64_t>(lines.size());
  if (const std::string why = target.files().why_refused(site.file); count == 0 && !why.empty())
    throw Error("the source of {} was not read, as {}.", site.file, why);
  if (count == 0) throw Error("the source of {} cannot be read.", site.file);
  if (first > count) throw Error("{} has only {}.", site.file, count_of(lines.size(), "line"));
  std::string text;
  for (const std::string& note : sources.notes()) text += context.style().warning(note) + "\n";
  for (int64_t number = std::max<int64_t>(first, 1); number <= std::min(last, count); ++number) {
    std::string line;
    for (const char c : lines[static_cast<size_t>(number - 1)])
      line += c == '\t' ? "    " : std::string(1, c);
    const bool current = number == site.line;
    line = fmt::format("{:>4}    {}", (current ? ">" : "") + std::to_string(number), line);
    text += (current ? context.style().heading(line) : Style::plain(line)) + "\n";
  }
  context.print(text);
}

}  // namespace

std::vector<Command> frame_commands() {
  return {
      {.name = "py-up",
       .operands = "[N]",
       .summary = "Select the Python frame that called this one, or the one N frames out.",
       .details = "The debugger selects the native frame that runs it.",
       .run = [](Context& context, const Arguments& arguments) { move(context, arguments, true); }},
      {.name = "py-down",
       .operands = "[N]",
       .summary = "Select the Python frame that this one called, or the one N frames in.",
       .details = "The debugger selects the native frame that runs it.",
       .run = [](Context& context,
                 const Arguments& arguments) { move(context, arguments, false); }},
      {.name = "py-frame",
       .operands = "[N]",
       .summary = "Select frame N of py-native-bt, or show the selected Python frame.",
       .details = "N may be a native frame too. The debugger's own selection moves with it.",
       .run = select_by_number},
      {.name = "py-list",
       .operands = "[START[,END]]",
       .summary = "List the source around the selected Python frame's line, or from START.",
       .run = list_source},
  };
}

}  // namespace pyext

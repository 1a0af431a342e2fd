#include "control/action_text.h"

#include "control/module_line.h"
#include "inspect/report/stack_text.h"
#include "support/text.h"

namespace pyext::control {
namespace {

std::string place_as_text(const StopPlace& place, const Style& style) {
  if (!place.frames) return stacks_as_text(place.stacks, {style});
  if (place.frames->empty()) return "The thread runs no Python code.\n";
  std::string text;
  for (const size_t position : *place.frames) text += frame_as_text(place.stacks, position, style);
  return text;
}

// Empty if the place shows it already.
std::string module_of_place(const StopPlace& place) {
  if (!place.frames || place.frames->empty()) return "";
  const std::vector<Frame>& frames = place.stacks.threads.at(0).frames;
  const bool is_shown = std::ranges::any_of(
      *place.frames, [&](size_t position) { return has_module_path(frames.at(position)); });
  return is_shown ? "" : module_line(frames);
}

class ReasonWriter {
 public:
  explicit ReasonWriter(const Style& style) : style_(style) {}

  std::string operator()(const LibraryLoaded& loaded) const {
    return heading(fmt::format("break-on-load {}: loaded {}, not yet initialised.", loaded.watch,
                               list_of(loaded.paths)));
  }

  std::string operator()(const ExceptionThrown& thrown) const {
    const std::string text = thrown.exception.text();
    return heading(
        fmt::format("break-on-throw {}: {}", thrown.watch, text.substr(0, text.find('\n'))));
  }

  std::string operator()(const PythonBreakpointHit& hit) const {
    std::string text = heading(fmt::format("Python breakpoint {}, thread {}", hit.number, hit.tid));
    if (!hit.condition_error.empty())
      text += style_.warning("Its condition failed with " + hit.condition_error) + "\n";
    return text;
  }

  std::string operator()(const ExceptionRaised& raised) const {
    std::string text = heading(fmt::format("break-on-raise {}, thread {}: {}{}", raised.watch,
                                           raised.tid, raised.is_uncaught ? "uncaught " : "",
                                           raised.text.substr(0, raised.text.find('\n'))));
    if (!raised.origin) return text;
    return text + origin_as_text(*raised.origin, style_) + "The thread is now at:\n";
  }

  std::string operator()(const Evaluated& result) const {
    std::string text;
    for (const std::string_view line : split(result.text, '\n'))
      text += (result.has_failed ? style_.warning(line) : Style::plain(line)) + "\n";
    return result.text.empty() ? "" : text;
  }

  std::string operator()(const StepEnded& /*step*/) const { return ""; }

  std::string operator()(const HooksFailed& failed) const {
    return Style::plain("pyext cannot stop in Python code, as " + failed.why) + "\n";
  }

  std::string operator()(const PackWatchHit& hit) const {
    std::string text = heading(fmt::format("{} {}: {}", hit.command, hit.watch, hit.description));
    for (const std::string& line : hit.details) text += Style::plain(line) + "\n";
    return text;
  }

 private:
  std::string heading(const std::string& text) const { return style_.heading(text) + "\n"; }

  const Style& style_;
};

}  // namespace

std::string origin_as_text(const NativeOrigin& origin, const Style& style) {
  const std::string& type = origin.thrown_type;
  return Style::plain(type.empty() ? "It was set" : "It was thrown as " + type) +
         " in these native frames, which have returned:\n" + place_as_text(origin.place, style);
}

std::string action_as_text(const Action& action, const Style& style) {
  std::string text = action.notices;
  for (const StopReason& reason : action.reasons) text += std::visit(ReasonWriter(style), reason);
  if (!action.place) return text;
  return text + place_as_text(*action.place, style) + module_of_place(*action.place);
}

}  // namespace pyext::control

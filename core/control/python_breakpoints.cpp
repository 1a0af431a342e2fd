#include "control/python_breakpoints.h"

#include <filesystem>

#include "inspect/target/typed_location.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext::control {
namespace {

bool is_dotted_name(std::string_view text) {
  return !text.empty() && text.find_first_of(" :/()") == std::string_view::npos &&
         !text.ends_with(".py") && !parse_unsigned(text);
}

}  // namespace

PythonBreakpoint PythonBreakpoint::parse(std::string_view text) {
  const TypedLocation typed = TypedLocation::parse(text);
  if (contains(" " + typed.condition, " --temporary") ||
      contains(" " + typed.condition, " --ignore"))
    throw Error("put the options before the location.");
  PythonBreakpoint breakpoint{.condition = typed.condition};
  if (typed.line > 0 && !typed.file.empty()) {
    const std::filesystem::path file =
        std::filesystem::path(expand_home(typed.file)).lexically_normal();
    breakpoint.name = file.native().starts_with("..") ? std::filesystem::absolute(file) : file;
    breakpoint.line = typed.line;
  } else if (typed.file.empty() && is_dotted_name(typed.function)) {
    breakpoint.name = typed.function;
  } else {
    throw Error("\"{}\" is neither FILE:LINE nor MODULE.FUNCTION.", text);
  }
  return breakpoint;
}

std::string PythonBreakpoint::location() const {
  return line == 0 ? name : fmt::format("{}:{}", name, line);
}

std::string PythonBreakpoint::summary() const {
  std::string text = fmt::format("{:<3} {}", number, location());
  if (!condition.empty()) text += " if " + condition;
  if (place.empty()) text += impossible ? ": no code there" : ": pending";
  if (!place.empty()) text += ": at " + place;
  if (!enabled) text += ", disabled";
  if (temporary) text += ", temporary";
  if (ignore > 0) text += fmt::format(", ignores {} more", ignore);
  return fmt::format("{}; hit {}", text, count_of(hits, "time"));
}

}  // namespace pyext::control

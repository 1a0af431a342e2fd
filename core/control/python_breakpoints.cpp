#include "control/python_breakpoints.h"

#include <filesystem>

#include "support/environment.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext::control {

PythonBreakpoint PythonBreakpoint::parse(std::string_view text) {
  PythonBreakpoint breakpoint;
  if (const size_t at = text.find(" if "); at != std::string_view::npos) {
    breakpoint.condition = trim(text.substr(at + 4));
    if (contains(text.substr(at), " --temporary") || contains(text.substr(at), " --ignore"))
      throw Error("put the options before the location.");
    text = trim(text.substr(0, at));
  }
  text = unquoted(text).value_or(text);
  const size_t colon = text.rfind(':');
  const auto line =
      colon == std::string_view::npos ? std::nullopt : parse_unsigned(text.substr(colon + 1));
  if (line && *line > 0 && *line < INT32_MAX && colon > 0) {
    const std::filesystem::path file =
        std::filesystem::path(expand_home(std::string(text.substr(0, colon)))).lexically_normal();
    breakpoint.name = file.native().starts_with("..") ? std::filesystem::absolute(file) : file;
    breakpoint.line = static_cast<int>(*line);
  } else if (text.find_first_of(" :/()") == std::string_view::npos && !text.ends_with(".py") &&
             !parse_unsigned(text)) {
    breakpoint.name = text;
  } else {
    throw Error("\"{}\" is neither FILE:LINE nor MODULE.FUNCTION.", text);
  }
  return breakpoint;
}

bool PythonBreakpoint::is_meant_by(std::string_view location) {
  location = location.substr(0, location.find(" if "));
  const size_t colon = location.rfind(".py:");
  return colon != std::string_view::npos &&
         parse_unsigned(location.substr(colon + 4)).value_or(0) > 0;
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

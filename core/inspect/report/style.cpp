#include "inspect/report/style.h"

#include <fmt/format.h>

#include "support/environment.h"
#include "support/text.h"

namespace pyext {

Style Style::for_output(bool is_terminal) {
  Style style;
  style.colour_ = is_terminal && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  return style;
}

std::string Style::plain(std::string_view text) {
  return printable(text);
}

std::string Style::paint(std::string_view codes, std::string_view text) const {
  return colour_ ? fmt::format("\x1b[{}m{}\x1b[0m", codes, printable(text)) : printable(text);
}

}  // namespace pyext

#pragma once

#include <string>
#include <string_view>

namespace pyext {

// Terminal colours, or none. Each method makes its text printable, so text from the target is safe.
class Style {
 public:
  Style() = default;
  // Colour if the output is a terminal, unless NO_COLOR or TERM=dumb says otherwise.
  static Style for_output(bool is_terminal);

  static std::string plain(std::string_view text);
  std::string heading(std::string_view text) const { return paint("1", text); }
  std::string alarm(std::string_view text) const { return paint("1;31", text); }
  std::string warning(std::string_view text) const { return paint("35", text); }
  std::string own_function(std::string_view text) const { return paint("1;33", text); }
  std::string function(std::string_view text) const { return paint("33", text); }
  std::string file(std::string_view text) const { return paint("32", text); }
  std::string variable(std::string_view text) const { return paint("36", text); }
  std::string faint(std::string_view text) const { return paint("2", text); }

 private:
  std::string paint(std::string_view codes, std::string_view text) const;

  bool colour_ = false;
};

}  // namespace pyext

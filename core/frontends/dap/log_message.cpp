#include "frontends/dap/log_message.h"

#include "support/error.h"

namespace pyext::dap {

std::string fill_log_message(std::string_view message,
                             const std::function<std::string(const std::string&)>& evaluate) {
  std::string text;
  while (!message.empty()) {
    const bool is_doubled = message.starts_with("{{") || message.starts_with("}}");
    const size_t end =
        message[0] == '{' && !is_doubled ? message.find('}') : std::string_view::npos;
    if (end == std::string_view::npos) {
      text += message[0];
      message.remove_prefix(is_doubled ? 2 : 1);
      continue;
    }
    try {
      text += evaluate(std::string(message.substr(1, end - 1)));
    } catch (const Error& error) {
      text += fmt::format("<{}>", error.what());
    }
    message.remove_prefix(end + 1);
  }
  return text;
}

}  // namespace pyext::dap

#include "frontends/dap/log_message.h"

#include "support/error.h"
#include "support/text.h"

namespace pyext::dap {

std::string fill_log_message(std::string_view message,
                             const std::function<std::string(const std::string&)>& evaluate) {
  std::string text;
  while (!message.empty()) {
    const bool is_doubled = message.starts_with("{{") || message.starts_with("}}");
    const size_t length = message[0] == '{' && !is_doubled ? bracketed_length(message) : 0;
    if (length == 0) {
      text += message[0];
      message.remove_prefix(is_doubled ? 2 : 1);
      continue;
    }
    try {
      text += evaluate(std::string(message.substr(1, length - 2)));
    } catch (const Error& error) {
      text += fmt::format("<{}>", error.what());
    }
    message.remove_prefix(length);
  }
  return text;
}

}  // namespace pyext::dap

#include "frontends/dap/hit_frame.h"

#include "frontends/dap/read_expression.h"

namespace pyext::dap {
namespace {

void read_at_hit(Services& services, const std::function<void(const Reading&)>& work) {
  services.native_variables.forget();
  services.with_context([&](Context& context) {
    const ProcessStacks stacks =
        context.stop().read_stacks({context.selected_thread(), Detail::kNames, false});
    work({context, stacks.threads.at(0).frames.at(0), services.native_variables, 0});
  });
}

std::string text_of_expression(const Reading& reading, std::string_view expression) try {
  return read_expression(reading, std::string(expression))->show(reading, kListedLength).text;
} catch (const Error& error) {
  return fmt::format("<{}>", error.what());
}

}  // namespace

std::string fill_log_message(std::string_view message, Services& services) {
  std::string text;
  read_at_hit(services, [&](const Reading& reading) {
    while (!message.empty()) {
      const bool is_doubled = message.starts_with("{{") || message.starts_with("}}");
      const size_t end =
          message[0] == '{' && !is_doubled ? message.find('}') : std::string_view::npos;
      if (end == std::string_view::npos) {
        text += message[0];
        message.remove_prefix(is_doubled ? 2 : 1);
      } else {
        text += text_of_expression(reading, message.substr(1, end - 1));
        message.remove_prefix(end + 1);
      }
    }
  });
  return text;
}

bool is_true_at_hit(const std::string& condition, Services& services) {
  std::optional<int64_t> truth;
  read_at_hit(services, [&](const Reading& reading) {
    const NodePtr value = read_expression(reading, fmt::format("({}) ? 1 : 0", condition));
    if (value->native()) truth = value->native()->number;
  });
  if (!truth) throw Error("it is neither true nor false.");
  return *truth != 0;
}

}  // namespace pyext::dap

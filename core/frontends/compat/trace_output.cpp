#include "frontends/compat/trace_output.h"

#include <ranges>

#include "inspect/report/json.h"
#include "support/text.h"

namespace pyext::compat {
namespace {

using json::Json;
using json::or_null;

std::string thread_heading(const ThreadTrace& thread, bool shows_activity) {
  std::string text = thread.tid != 0 ? fmt::format("Thread {}", thread.tid)
                                     : fmt::format("Thread 0x{:X}", thread.pthread.value());
  if (!shows_activity) {
    text += thread.holds_gil ? " (gil)" : "";
  } else if (thread.is_active) {
    text += thread.holds_gil ? " (active+gil)" : " (active)";
  } else {
    text += " (idle)";
  }
  if (thread.name) text += fmt::format(": \"{}\"", printable(*thread.name));
  return text + "\n";
}

std::string frame_lines(const TraceFrame& frame) {
  std::string text = fmt::format("    {} ({}{})\n", printable(frame.name),
                                 printable(frame.short_file.value_or(frame.file)),
                                 frame.line != 0 ? fmt::format(":{}", frame.line) : "");
  if (!frame.variables) return text;
  std::string_view last_title;
  for (const TraceVariable& variable : *frame.variables) {
    const std::string_view title = variable.is_argument ? "Arguments" : "Locals";
    if (std::exchange(last_title, title) != title) text += fmt::format("        {}:\n", title);
    text += fmt::format("            {}: {}\n", printable(variable.name), printable(variable.text));
  }
  return text;
}

Json variables_json(const std::vector<TraceVariable>& variables) {
  Json list = Json::array();
  for (const TraceVariable& each : variables) {
    list.push_back({{"name", each.name},
                    {"addr", each.address.value()},
                    {"arg", each.is_argument},
                    {"repr", each.text}});
  }
  return list;
}

Json frame_json(const TraceFrame& frame) {
  return {{"name", frame.name},
          {"filename", frame.file},
          {"module", or_null(frame.module)},
          {"short_filename", or_null(frame.short_file)},
          {"line", frame.line},
          {"locals", frame.variables ? variables_json(*frame.variables) : Json()},
          {"is_entry", frame.is_entry},
          {"is_shim_entry", frame.is_shim_entry}};
}

}  // namespace

std::string threads_as_text(const ProcessTrace& process, bool shows_activity) {
  std::string text;
  for (const ThreadTrace& thread : std::views::reverse(process.threads)) {
    check_interrupt();
    text += thread_heading(thread, shows_activity);
    for (const TraceFrame& frame : thread.frames) text += frame_lines(frame);
  }
  return text;
}

std::string threads_as_json(const ProcessTrace& process) {
  Json threads = Json::array();
  for (const ThreadTrace& thread : process.threads) {
    check_interrupt();
    Json frames = Json::array();
    for (const TraceFrame& frame : thread.frames) frames.push_back(frame_json(frame));
    threads.push_back({{"pid", process.pid},
                       {"thread_id", thread.pthread.value()},
                       {"thread_name", or_null(thread.name)},
                       {"os_thread_id", or_null(thread.tid)},
                       {"active", thread.is_active},
                       {"owns_gil", thread.holds_gil},
                       {"frames", std::move(frames)},
                       {"process_info", nullptr}});
  }
  return threads.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace pyext::compat

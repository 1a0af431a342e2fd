#include "report/stack_json.h"

#include <nlohmann/json.hpp>

#include "base/interrupt.h"

namespace pyext {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

Json or_null(std::string_view text) {
  return text.empty() ? Json() : Json(text);
}

Json or_null(int number) {
  return number == 0 ? Json() : Json(number);
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// A stack can have a million frames, so arrays are joined as text instead of held as a tree.
template <class Items, class Write>
void write_with_array(std::string& out, const Json& object, std::string_view key,
                      const Items& items, Write write) {
  out += dump(object);
  out.back() = ',';
  out += fmt::format("\"{}\":[", key);
  for (const auto& item : items) {
    check_interrupt();
    if (out.back() != '[') out += ',';
    write(out, item);
  }
  out += "]}";
}

Json locals_json(const Locals& locals) {
  if (!locals) return nullptr;
  Json object = Json::object();
  for (const auto& [name, value, tensor] : *locals) object[name] = value;
  return object;
}

void write_frame(std::string& out, const Frame& frame) {
  const Site& site = *frame.site;
  const bool python = site.kind == FrameKind::kPython;
  out += dump({{"kind", python ? "python" : "native"},
               {"function", or_null(site.function)},
               {"file", or_null(site.file)},
               {"line", or_null(site.line)},
               {"module", or_null(site.module)},
               {"pc", python ? Json() : Json(hex(frame.pc))},
               {"sp", python ? Json() : Json(hex(frame.sp))},
               {"inlined", site.inlined},
               {"folded", frame.folded},
               {"locals", locals_json(frame.locals)},
               {"module_path", or_null(site.label)},
               {"symbol", or_null(site.symbol)},
               {"source", or_null(site.source)},
               {"interpreter", python ? Json(site.interpreter) : Json()},
               {"guessed", frame.guessed}});
}

Json gil_json(std::optional<GilUse> gil) {
  if (!gil) return nullptr;
  if (gil == GilUse::kHolds) return "holds";
  return gil == GilUse::kWaits ? "waits" : "none";
}

void write_thread(std::string& out, const ThreadStack& thread) {
  Json notes = thread.notes;
  if (thread.unplaced > 0) {
    notes.push_back(fmt::format("Python frames cannot be placed among the native ones, as {}.",
                                thread.why_unplaced));
  }
  const Json object = {
      {"tid", or_null(thread.tid)},
      {"name", or_null(thread.name)},
      {"gil", gil_json(thread.gil)},
      {"collecting", thread.collecting},
      {"python_state", thread.has_python_state ? Json(*thread.has_python_state) : Json()},
      {"unplaced", thread.unplaced},
      {"notes", std::move(notes)}};
  write_with_array(out, object, "frames", thread.frames, write_frame);
}

Json crash_json(const std::optional<Crash>& crash) {
  if (!crash) return nullptr;
  return {{"signal", signal_name(crash->signal)},
          {"address", crash->address ? Json(hex(*crash->address)) : Json()},
          {"tid", crash->tid}};
}

void write_process(std::string& out, const ProcessStacks& process) {
  const Json object = {{"pid", process.pid},
                       {"host", or_null(process.host.value_or(""))},
                       {"rank", nullptr},
                       {"python", or_null(process.python_version)},
                       {"free_threaded", process.free_threaded},
                       {"crash", crash_json(process.crash)},
                       {"findings", Json::array()},
                       {"notes", process.notes}};
  write_with_array(out, object, "threads", process.threads, write_thread);
}

}  // namespace

std::string stacks_as_json(std::span<const ProcessStacks> processes) {
  std::string out;
  write_with_array(out, {{"format", kFormat}}, "processes", processes, write_process);
  return out + "\n";
}

}  // namespace pyext

#include "inspect/report/stack_json.h"

#include "inspect/report/json.h"

namespace pyext {
namespace {

using namespace json;

constexpr int kFormat = 1;

Json locals_json(const Locals& locals) {
  if (!locals) return nullptr;
  Json object = Json::object();
  for (const auto& [name, value, tensor] : *locals) object[name] = value;
  return object;
}

void write_frame(std::string& out, const Frame& frame) {
  const Site& site = *frame.site;
  const bool python = site.kind == FrameKind::kPython;
  out +=
      dump({{"kind", std::array{"python", "native", "device"}.at(static_cast<size_t>(site.kind))},
            {"function", or_null(site.function)},
            {"file", or_null(site.file)},
            {"line", or_null(site.line)},
            {"module", or_null(site.module)},
            {"pc", python ? Json() : Json(hex(frame.pc))},
            {"sp", site.kind != FrameKind::kNative ? Json() : Json(hex(frame.sp))},
            {"inlined", site.inlined},
            {"folded", frame.folded},
            {"locals", locals_json(frame.locals)},
            {"module_path", python ? or_null(site.label) : Json()},
            {"node", python ? Json() : or_null(site.label)},
            {"symbol", or_null(site.symbol)},
            {"source", or_null(site.source)},
            {"interpreter", python ? Json(site.interpreter) : Json()},
            {"guessed", frame.guessed},
            {"glue", or_null(site.glue)},
            {"offset", site.offset == 0 ? Json() : Json(hex(Address(site.offset)))},
            {"null_call", site.null_call}});
}

Json gil_json(std::optional<GilUse> gil) {
  if (!gil) return nullptr;
  if (gil == GilUse::kHolds) return "holds";
  return gil == GilUse::kWaits ? "waits" : "none";
}

void write_thread(std::string& out, const ThreadStack& thread) {
  const std::optional<DeviceStack>& device = thread.device;
  Json notes = thread.notes;
  if (thread.unplaced > 0) notes.push_back(unplaced_note(thread.why_unplaced));
  const Json object = {
      {"tid", or_null(thread.tid)},
      {"name", or_null(thread.name)},
      {"gil", gil_json(thread.gil)},
      {"collecting", thread.collecting},
      {"python_state", or_null(thread.has_python_state)},
      {"unplaced", thread.unplaced},
      {"device", device ? Json{{"block", device->block},
                               {"thread", device->thread},
                               {"launch", device->launch == 0 ? Json() : Json(device->launch)}}
                        : Json()},
      {"notes", std::move(notes)}};
  out += dump(object);
  std::vector<Frame> both;
  if (device) {
    both = device->frames;
    std::ranges::copy(thread.frames, std::back_inserter(both));
  }
  add_array(out, "frames", device ? both : thread.frames, write_frame);
  out.pop_back();
  out += R"(,"caller":)";
  out += dump(thread.caller ? Json{{"tid", thread.caller->tid},
                                   {"name", or_null(thread.caller->name)},
                                   {"call", thread.caller->call}}
                            : Json());
  if (thread.caller) add_array(out, "frames", thread.caller->frames, write_frame);
  out += '}';
}

Json crash_json(const std::optional<Crash>& crash) {
  if (!crash) return nullptr;
  return {{"signal", signal_name(crash->signal)},
          {"address", crash->address ? Json(hex(*crash->address)) : Json()},
          {"tid", crash->tid}};
}

void write_process(std::string& out, const ProcessStacks& process) {
  const JobRole& role = process.role;
  Json findings = Json::array();
  for (const Finding& each : process.findings)
    findings.push_back({{"kind", each.kind}, {"message", each.message}, {"tids", each.tids}});
  const Json object = {
      {"pid", process.pid},
      {"host", or_null(process.host)},
      {"rank", or_null(role.rank)},
      {"world_size", or_null(role.world_size)},
      {"child_of_rank", or_null(role.child_of_rank)},
      {"collective", role.collective.empty()
                         ? Json()
                         : Json{{"name", role.collective}, {"sequence", or_null(role.sequence)}}},
      {"python", or_null(process.python_version)},
      {"free_threaded", process.free_threaded},
      {"crash", crash_json(process.crash)},
      {"findings", std::move(findings)},
      {"notes", process.notes}};
  out += dump(object);
  add_array(out, "threads", process.threads, write_thread);
}

void write_unreadable(std::string& out, const UnreadableProcess& process) {
  out += dump({{"pid", process.pid},
               {"host", or_null(process.host)},
               {"name", or_null(process.name)},
               {"reason", process.reason}});
}

}  // namespace

std::string unplaced_note(std::string_view why) {
  return fmt::format("Python frames cannot be placed among the native ones, as {}.", why);
}

std::string stacks_as_json(std::span<const ProcessStacks> processes,
                           std::span<const UnreadableProcess> unreadable) {
  std::string out = dump({{"format", kFormat}});
  add_array(out, "processes", processes, write_process);
  add_array(out, "unreadable", unreadable, write_unreadable);
  return out + "\n";
}

}  // namespace pyext

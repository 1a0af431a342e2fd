#include "inspect/report/json.h"
#include "inspect/snapshot/manifest.h"
#include "support/utf8.h"

namespace pyext::snapshot {
namespace {

using json::Json;

// A path or a source line can be any bytes. Those that are no UTF-8 become a list of numbers.
Json bytes_json(std::string_view text) {
  return is_valid_utf8(text) ? Json(text) : Json(std::vector<uint8_t>(text.begin(), text.end()));
}

Json texts_json(const std::vector<std::string>& texts) {
  Json list = Json::array();
  for (const std::string& each : texts) list.push_back(bytes_json(each));
  return list;
}

Json address_json(std::optional<Address> address) {
  return address ? Json(address->value()) : Json();
}

Json answers_json(const Answers::Table& answers) {
  Json list = Json::array();
  for (const auto& [question, answer] : answers) {
    Json& object = list.emplace_back(Json{{"question", bytes_json(question)}});
    if (!answer.numbers.empty()) object["numbers"] = answer.numbers;
    if (!answer.texts.empty()) object["texts"] = texts_json(answer.texts);
  }
  return list;
}

Json saved_crash_json(const std::optional<Crash>& crash) {
  if (!crash) return nullptr;
  return {{"tid", crash->tid},
          {"signal", crash->signal},
          {"address", address_json(crash->address)},
          {"by_processor", crash->by_processor},
          {"code", crash->code},
          {"context", crash->context.value()},
          {"faulted_at", address_json(crash->faulted_at)}};
}

Json thread_json(const SavedThread& thread) {
  Json registers;
  if (const std::optional<Registers>& known = thread.registers) {
    const auto names = known->architecture().registers().names;
    registers = Json::object();
    for (size_t i = 0; i < names.size(); ++i) {
      if (const auto value = known->get(static_cast<int>(i)))
        registers[std::string(names[i])] = value->value();
    }
  }
  return {{"tid", thread.thread.tid},
          {"own_tid", thread.own_id},
          {"name", bytes_json(thread.thread.name)},
          {"registers", std::move(registers)},
          {"problem", bytes_json(thread.problem)}};
}

Json module_json(const Module& module, const SavedProcess& process, DataWriter& data) {
  Json holes = Json::array();
  for (const AddressRange each : module.holes)
    holes.push_back({each.start.value(), each.end.value()});
  Json object = {{"path", bytes_json(module.path)},
                 {"start", module.range.start.value()},
                 {"end", module.range.end.value()},
                 {"loaded", !module.in_one_piece},
                 {"holes", std::move(holes)}};
  const auto found = process.libraries.find(module.range.start);
  if (found == process.libraries.end()) return object;
  const SavedLibrary& library = found->second;
  object["library"] = {{"headers", {data.add(text_of(library.headers)), library.headers.size()}},
                       {"problem", bytes_json(library.problem)},
                       {"answers", answers_json(library.answers)}};
  return object;
}

}  // namespace

std::string describe_process(const SavedProcess& process, DataWriter& data) {
  const ProcessInfo& info = process.info;
  Json object = {{"pid", info.pid},
                 {"host", json::or_null(info.host)},
                 {"command", texts_json(info.command)},
                 {"notes", texts_json(info.notes)},
                 {"forked", info.is_forked},
                 {"architecture", process.architecture->name()},
                 {"crash", saved_crash_json(process.crash)},
                 {"locals_length", json::or_null(process.report.locals_length)},
                 {"all_lines", process.report.has_all_lines},
                 {"diagnosis_notes", process.report.diagnosis_notes},
                 {"why_no_memory", json::or_null(std::string_view(process.report.why_no_memory))},
                 {"answers", answers_json(process.answers)}};
  if (const std::optional<Clocks>& clocks = process.clocks)
    object["clocks"] = {{"wall", clocks->wall}, {"monotonic", json::or_null(clocks->monotonic)}};
  std::string out = json::dump(object);
  json::add_array(out, "threads", process.threads, [](std::string& text, const SavedThread& each) {
    text += json::dump(thread_json(each));
  });
  json::add_array(out, "modules", process.modules, [&](std::string& text, const Module& each) {
    text += json::dump(module_json(each, process, data));
  });
  json::add_array(out, "absent_pages", process.memory.absent_pages,
                  [](std::string& text, Address each) { text += std::to_string(each.value()); });
  json::add_array(out, "memory", process.memory.pieces, [&](std::string& text, const auto& each) {
    text +=
        fmt::format("[{},{},{}]", each.first.value(), data.add(each.second), each.second.size());
  });
  return out;
}

}  // namespace pyext::snapshot

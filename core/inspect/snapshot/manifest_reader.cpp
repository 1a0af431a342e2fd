#include "inspect/report/json_fields.h"
#include "inspect/snapshot/manifest.h"

namespace pyext::snapshot {
namespace {

using json::array_at;
using json::get;
using json::Node;
using json::object_at;
using json::reject;
using json::required;

std::optional<std::string> as_bytes(const Node& node) {
  if (auto text = node.as<std::string>()) return text;
  const auto numbers = node.as<std::vector<uint8_t>>();
  return numbers ? std::optional(std::string(numbers->begin(), numbers->end())) : std::nullopt;
}

std::string bytes_at(const Node& object, std::string_view key) {
  const Node* value = json::find(object, key);
  std::optional<std::string> bytes = value ? as_bytes(*value) : std::string();
  if (!bytes) reject(object, key);
  return std::move(*bytes);
}

std::vector<std::string> byte_strings_at(const Node& object, std::string_view key) {
  std::vector<std::string> texts;
  if (!json::find(object, key)) return texts;
  for (const Node& each : array_at(object, key)) {
    std::optional<std::string> bytes = as_bytes(each);
    if (!bytes) reject(object, key);
    texts.push_back(std::move(*bytes));
  }
  return texts;
}

std::optional<Address> address_in(const Node& object, std::string_view key) {
  const auto value = get<uint64_t>(object, key);
  return value ? std::optional(Address(*value)) : std::nullopt;
}

// A list whose items are lists of `length` numbers.
std::vector<std::vector<uint64_t>> rows_at(const Node& object, std::string_view key,
                                           size_t length) {
  auto rows = required<std::vector<std::vector<uint64_t>>>(object, key);
  if (std::ranges::any_of(rows, [&](const auto& row) { return row.size() != length; }))
    reject(object, key);
  return rows;
}

Answers::Table answers_in(const Node& object) {
  Answers::Table answers;
  for (const Node& each : array_at(object, "answers")) {
    answers[bytes_at(each, "question")] = {json::list_at<uint64_t>(each, "numbers"),
                                           byte_strings_at(each, "texts")};
  }
  return answers;
}

// Null for one that this release does not know.
const Architecture* architecture_in(const Node& object) {
  const auto name = required<std::string>(object, "architecture");
  for (const Architecture* each : all_architectures()) {
    if (each->name() == name) return each;
  }
  return nullptr;
}

Crash crash_in(const Node& object) {
  return {required<int>(object, "tid"),         required<int>(object, "signal"),
          address_in(object, "address"),        json::flag_at(object, "by_processor"),
          get<int>(object, "code").value_or(0), address_in(object, "context").value_or(Address()),
          address_in(object, "faulted_at")};
}

SavedThread thread_in(const Node& object, const Architecture& architecture) {
  SavedThread thread{{required<int>(object, "tid"), bytes_at(object, "name")},
                     required<int>(object, "own_tid"),
                     std::nullopt,
                     bytes_at(object, "problem")};
  if (const Node* registers = object_at(object, "registers")) {
    std::map<std::string, uint64_t> values;
    for (const Node& each : *registers) {
      const auto value = each.as<uint64_t>();
      if (!value) reject(object, "registers");
      values[std::string(each.key())] = *value;
    }
    thread.registers = Registers::from_names(architecture, values);
  }
  return thread;
}

class DataReader {
 public:
  DataReader(std::string_view data, uint64_t& room) : data_(data), room_(room) {}

  std::string_view take(uint64_t offset, uint64_t size) {
    if (offset > data_.size() || size > data_.size() - offset || size > room_)
      throw Error("it refers to bytes that data.bin lacks");
    room_ -= size;
    return data_.substr(offset, size);
  }

 private:
  std::string_view data_;
  uint64_t& room_;
};

void add_module(const Node& object, DataReader& data, SavedProcess& process) {
  Module module{
      bytes_at(object, "path"),
      {Address(required<uint64_t>(object, "start")), Address(required<uint64_t>(object, "end"))},
      !json::flag_at(object, "loaded")};
  if (!process.modules.empty() && module.range.start <= process.modules.back().range.start)
    reject(object, "start");
  if (module.range.end < module.range.start) reject(object, "end");
  for (const auto& row : rows_at(object, "holes", 2))
    module.holes.push_back({Address(row[0]), Address(row[1])});
  if (const Node* library = object_at(object, "library")) {
    const auto place = required<std::vector<uint64_t>>(*library, "headers");
    if (place.size() != 2) reject(*library, "headers");
    const Bytes headers = bytes_of(data.take(place[0], place[1]));
    process.libraries[module.range.start] = {
        {headers.begin(), headers.end()}, bytes_at(*library, "problem"), answers_in(*library)};
  }
  process.modules.push_back(std::move(module));
}

}  // namespace

SavedProcess process_of_manifest(const Node& object, std::string_view data, uint64_t& room) {
  SavedProcess process{
      .report = {.locals_length = get<size_t>(object, "locals_length"),
                 .diagnosis_notes = json::list_at<std::string>(object, "diagnosis_notes"),
                 .why_no_memory = json::text_at(object, "why_no_memory"),
                 .has_all_lines = json::flag_at(object, "all_lines")},
      .info = {.pid = required<int>(object, "pid"),
               .host = get<std::string>(object, "host"),
               .notes = byte_strings_at(object, "notes"),
               .is_forked = json::flag_at(object, "forked"),
               .command = byte_strings_at(object, "command")},
      .answers = answers_in(object)};
  if (const Node* clocks = object_at(object, "clocks"))
    process.clocks = {required<double>(*clocks, "wall"), get<double>(*clocks, "monotonic")};
  if (const Node* crash = object_at(object, "crash")) process.crash = crash_in(*crash);
  const Architecture* architecture = architecture_in(object);
  if (!architecture) {
    process.report.why_no_memory = "this pyext does not know the architecture of the process";
    return process;
  }
  process.architecture = architecture;
  for (const Node& each : array_at(object, "threads"))
    process.threads.push_back(thread_in(each, *process.architecture));
  DataReader reader(data, room);
  for (const Node& each : array_at(object, "modules")) add_module(each, reader, process);
  for (const uint64_t page : required<std::vector<uint64_t>>(object, "absent_pages"))
    process.memory.absent_pages.emplace_back(page);
  std::ranges::sort(process.memory.absent_pages);
  for (const auto& row : rows_at(object, "memory", 3))
    process.memory.pieces[Address(row[0])] = reader.take(row[1], row[2]);
  return process;
}

}  // namespace pyext::snapshot

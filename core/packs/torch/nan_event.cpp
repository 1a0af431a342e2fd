#include "packs/torch/nan_event.h"

#include <nlohmann/json.hpp>

#include "inspect/cpython/source.h"
#include "packs/torch/model_paths.h"
#include "support/error.h"

namespace pyext::torch {
namespace {

NanOperand nan_operand_of(const nlohmann::json& from) {
  return {.name = from.value("name", ""),
          .value = from.value("value", ""),
          .dtype = from.value("dtype", ""),
          .device = from.value("device", ""),
          .shape = from.value("shape", std::vector<int64_t>()),
          .nans = from.value("nans", uint64_t{0}),
          .infinities = from.value("infinities", uint64_t{0}),
          .negative_infinities = from.value("negative_infinities", uint64_t{0}),
          .least = from.value("least", ""),
          .most = from.value("most", ""),
          .element = from.value("element", ""),
          .object = Address(from.value("object", uint64_t{0}))};
}

CallPlace call_place_of(const nlohmann::json& from, Stop& stop, const ThreadStack& thread) {
  CallPlace place{.is_guess = from.value("is_guess", false)};
  std::vector<cpython::Object> modules;
  for (const nlohmann::json& each : from.at("modules"))
    modules.emplace_back(Address(each.get<uint64_t>()));
  if (!modules.empty()) {
    const ModuleInModel found = find_in_model(stop, thread, modules);
    place.module = found.path;
    place.module_class = stop.values().types().of(found.module).name;
  }
  cpython::Sources sources(stop.process().target());
  for (const nlohmann::json& each : from.at("lines")) {
    CodeLine line{each.value("function", ""), each.value("file", ""), each.value("line", 0)};
    line.source = sources.line(line.file, line.line);
    place.lines.push_back(std::move(line));
  }
  return place;
}

NanEvent::Kind nan_kind_of(std::string_view word) {
  if (word == "function") return NanEvent::Kind::kFunction;
  return word == "arrival" ? NanEvent::Kind::kArrival : NanEvent::Kind::kOperator;
}

}  // namespace

NanEvent read_nan_event(std::string_view text, Stop& stop, const ThreadStack& thread) try {
  const nlohmann::json from = nlohmann::json::parse(text);
  NanEvent event{.kind = nan_kind_of(from.value("kind", "")),
                 .is_infinity = from.value("is_infinity", false),
                 .name = from.value("name", ""),
                 .node = from.value("node", ""),
                 .node_has_ended = from.value("node_has_ended", false),
                 .is_last_arrival = from.value("is_last_arrival", false),
                 .checks_infinities = from.value("checks_infinities", false),
                 .has_masked_row = from.value("has_masked_row", false),
                 .inputs_left_out = from.value("inputs_left_out", uint64_t{0}),
                 .result = nan_operand_of(from.at("result")),
                 .index = from.value("index", std::vector<int64_t>()),
                 .place = call_place_of(from.at("place"), stop, thread)};
  for (const nlohmann::json& each : from.at("inputs")) event.inputs.push_back(nan_operand_of(each));
  if (from.contains("forward")) event.forward = call_place_of(from.at("forward"), stop, thread);
  return event;
} catch (const nlohmann::json::exception& error) {
  throw Error("break-on-nan has found something, but its report is damaged: {}", error.what());
}

}  // namespace pyext::torch

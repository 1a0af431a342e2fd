#include <array>

#include "inspect/report/memory_report.h"

namespace pyext {
namespace {

using json::Json;

constexpr int kMemoryFormat = 1;

template <class Item, class Convert>
Json json_array_of(const std::vector<Item>& items, Convert convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json place_as_json(const heap::Place& place) {
  constexpr std::array kKinds{"local",  "suspended", "global",  "temporary",
                              "thread", "native",    "garbage", "value"};
  return {{"kind", kKinds.at(static_cast<size_t>(place.kind))},
          {"path", json::or_null(place.path)},
          {"expression", json::or_null(place.expression)},
          {"exact", place.is_exact},
          {"scope", json::or_null(place.scope)},
          {"tid", json::or_null(place.tid)},
          {"frame_count", place.frame_count},
          {"address", place.address ? Json(hex(place.address)) : Json()},
          {"type", json::or_null(place.type)},
          {"closure_variable", json::or_null(place.closure_variable)},
          {"kept_by", place.kept_by.empty() ? Json() : place_as_json(place.kept_by.front())}};
}

std::string memory_document(int pid, const Json& body, const std::vector<std::string>& notes,
                            std::optional<double> pause) {
  Json document{{"format", kMemoryFormat}, {"pid", pid}};
  document.update(body);
  document["paused_seconds"] = json::or_null(pause);
  document["notes"] = notes;
  return json::dump(document) + "\n";
}

}  // namespace

Json holder_as_json(const heap::Holder& holder) {
  Json out = place_as_json(holder.place);
  out["device"] = json::or_null(holder.device);
  out["bytes"] = holder.bytes;
  out["is_rest"] = holder.is_rest;
  out["contents"] = holder.contents ? Json{{"count", holder.contents->count},
                                           {"noun", holder.contents->noun},
                                           {"remark", json::or_null(holder.contents->remark)}}
                                    : Json();
  out["shared_bytes"] = holder.shared_bytes;
  out["shared_with"] = json_array_of(holder.shared_with, place_as_json);
  return out;
}

std::string memory_as_json(const heap::Survey& survey, int pid, std::optional<double> pause) {
  const auto block_as_json = [](const heap::BlockTotal& each) {
    return Json{{"category", each.category},
                {"device", json::or_null(each.device)},
                {"count", each.count},
                {"bytes", each.bytes}};
  };
  const auto type_as_json = [](const heap::TypeTotal& each) {
    return Json{{"name", each.name},
                {"count", each.count},
                {"tracked", each.tracked},
                {"bytes", each.bytes},
                {"attribute_bytes", each.attribute_bytes}};
  };
  const auto size_if = [&](heap::Survey::Basis basis) {
    return survey.basis == basis ? Json(survey.process_bytes) : Json();
  };
  const Json body{{"resident_bytes", size_if(heap::Survey::Basis::kResident)},
                  {"core_bytes", size_if(heap::Survey::Basis::kCore)},
                  {"blocks", json_array_of(survey.blocks, block_as_json)},
                  {"object_count", survey.object_count},
                  {"object_bytes", survey.object_bytes},
                  {"types", json_array_of(survey.types, type_as_json)},
                  {"holders", json_array_of(survey.holders, holder_as_json)},
                  {"complete", survey.cut == heap::Survey::Cut::kNone}};
  return memory_document(pid, body, survey.notes, pause);
}

std::string memory_as_json(const heap::ValueSurvey& survey, int pid, std::optional<double> pause) {
  const auto share_as_json = [](const heap::ValueSurvey::Share& each) {
    return Json{{"device", json::or_null(each.device)},
                {"alone_bytes", each.alone},
                {"shared_bytes", each.shared},
                {"shared_with", json_array_of(each.shared_with, place_as_json)}};
  };
  const Json body{{"value", place_as_json(survey.place)},
                  {"holds", json_array_of(survey.shares, share_as_json)},
                  {"parts", json_array_of(survey.parts, holder_as_json)},
                  {"referrers", json_array_of(survey.referrers, place_as_json)},
                  {"referrer_count", survey.referrer_count}};
  return memory_document(pid, body, survey.notes, pause);
}

}  // namespace pyext

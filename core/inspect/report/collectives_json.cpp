#include "inspect/report/collectives_json.h"

#include "inspect/report/json_fields.h"

namespace pyext {
namespace {

using namespace json;

constexpr std::array<std::string_view, 3> kOperationKinds{"collective", "send", "receive"};
constexpr std::array<std::string_view, 3> kOperationStates{"pending", "finished", "failed"};

Json members_json(const RankList& members) {
  Json runs = Json::array();
  for (const RankList::Run& run : members.runs()) runs.push_back({run.start, run.stop, run.step});
  return runs;
}

Json operands_json(const std::vector<Operand>& operands) {
  Json list = Json::array();
  for (const Operand& each : operands)
    list.push_back({{"sizes", each.sizes}, {"dtype", or_null(each.dtype)}});
  return list;
}

Json place_json(const SourcePlace& place) {
  if (place.file.empty()) return nullptr;
  return {
      {"function", or_null(place.function)}, {"file", place.file}, {"line", or_null(place.line)}};
}

Json operation_json(const Operation& operation) {
  return {{"kind", kOperationKinds.at(static_cast<size_t>(operation.kind))},
          {"name", or_null(operation.name)},
          {"sequence", or_null(operation.sequence)},
          {"state", kOperationStates.at(static_cast<size_t>(operation.state))},
          {"awaited", operation.is_awaited},
          {"peer", or_null(operation.peer)},
          {"tag", or_null(operation.tag)},
          {"inputs", operands_json(operation.inputs)},
          {"outputs", operands_json(operation.outputs)},
          {"issued", or_null(operation.issued)},
          {"place", place_json(operation.place)}};
}

std::optional<int> rank_at(const Node& object, const char* key) {
  const auto rank = get<int>(object, key);
  if (rank.value_or(0) < 0) reject(object, key);
  return rank;
}

RankList members_at(const Node& object) {
  std::vector<RankList::Run> runs;
  for (const std::vector<int>& run : list_at<std::vector<int>>(object, "members")) {
    if (run.size() != 3) reject(object, "members");
    runs.push_back({run[0], run[1], run[2]});
  }
  return RankList::of_runs(std::move(runs));
}

template <class Enum>
Enum choice_at(const Node& object, const char* key, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, text_at(object, key));
  if (found == names.end()) reject(object, key);
  return static_cast<Enum>(found - names.begin());
}

template <class Read>
auto objects_at(const Node& object, const char* key, Read read) {
  std::vector<decltype(read(object))> items;
  if (!find(object, key)) return items;
  for (const Node& each : array_at(object, key)) {
    if (!each.is_object()) reject(object, key);
    items.push_back(read(each));
  }
  return items;
}

Operand read_operand(const Node& object) {
  return {required<std::vector<int64_t>>(object, "sizes"), text_at(object, "dtype")};
}

Operation read_operation(const Node& object) {
  Operation operation{.kind = choice_at<Operation::Kind>(object, "kind", kOperationKinds),
                      .name = text_at(object, "name"),
                      .sequence = get<uint64_t>(object, "sequence"),
                      .state = choice_at<Operation::State>(object, "state", kOperationStates),
                      .is_awaited = flag_at(object, "awaited"),
                      .peer = rank_at(object, "peer"),
                      .tag = get<int>(object, "tag"),
                      .inputs = objects_at(object, "inputs", read_operand),
                      .outputs = objects_at(object, "outputs", read_operand),
                      .issued = get<double>(object, "issued")};
  if (const Node* place = object_at(object, "place")) {
    operation.place = {text_at(*place, "function"), text_at(*place, "file"),
                       get<int>(*place, "line").value_or(0)};
  }
  return operation;
}

ProcessGroup read_group(const Node& object) {
  return {.name = text_at(object, "name"),
          .description = text_at(object, "description"),
          .backend = text_at(object, "backend"),
          .members = members_at(object),
          .is_default = flag_at(object, "default"),
          .queues_on_device = flag_at(object, "queues_on_device"),
          .last_issued = get<uint64_t>(object, "last_issued"),
          .operations = objects_at(object, "operations", read_operation)};
}

std::shared_ptr<const RankState> read_rank_state(const Node& process) {
  RankState state{.groups = objects_at(process, "groups", read_group),
                  .how_to_record = text_at(process, "how_to_record")};
  if (const Node* call = object_at(process, "rendezvous"))
    state.rendezvous = {text_at(*call, "function"), text_at(*call, "group"), members_at(*call)};
  if (const Node* worker = object_at(process, "awaited_worker"))
    state.worker = {get<int>(*worker, "pid").value_or(0), text_at(*worker, "name")};
  if (!find(process, "groups") && !state.rendezvous && !state.worker) return nullptr;
  return std::make_shared<const RankState>(std::move(state));
}

}  // namespace

Json process_group_json(const ProcessGroup& group) {
  Json operations = Json::array();
  for (const Operation& each : group.operations) operations.push_back(operation_json(each));
  return {{"name", group.name},
          {"description", or_null(group.description)},
          {"backend", or_null(group.backend)},
          {"members", members_json(group.members)},
          {"default", group.is_default},
          {"queues_on_device", group.queues_on_device},
          {"last_issued", or_null(group.last_issued)},
          {"operations", std::move(operations)}};
}

void add_job_keys(Json& process, const JobRole& role) {
  process["job"] = or_null(role.job);
  process["task"] = or_null(role.task);
  for (const char* key : {"groups", "rendezvous", "awaited_worker", "how_to_record"})
    process[key] = nullptr;
  if (!role.state) return;
  Json& groups = process["groups"] = Json::array();
  for (const ProcessGroup& group : role.state->groups) groups.push_back(process_group_json(group));
  if (const std::optional<Rendezvous>& call = role.state->rendezvous) {
    process["rendezvous"] = {{"function", call->function},
                             {"group", or_null(call->group)},
                             {"members", members_json(call->members)}};
  }
  if (const std::optional<AwaitedWorker>& worker = role.state->worker)
    process["awaited_worker"] = {{"pid", or_null(worker->pid)}, {"name", or_null(worker->name)}};
  process["how_to_record"] = or_null(role.state->how_to_record);
}

JobRole role_from_json(const Node& process) {
  JobRole role{.rank = rank_at(process, "rank"),
               .world_size = get<int>(process, "world_size"),
               .child_of_rank = rank_at(process, "child_of_rank"),
               .job = text_at(process, "job"),
               .task = text_at(process, "task"),
               .state = read_rank_state(process)};
  if (const Node* collective = object_at(process, "collective")) {
    role.collective = text_at(*collective, "name");
    role.sequence = get<uint64_t>(*collective, "sequence");
    role.group = text_at(*collective, "group");
  }
  return role;
}

}  // namespace pyext

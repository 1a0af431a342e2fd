#include "inspect/heap/survey.h"

#include <numeric>

#include "inspect/heap/budget.h"
#include "inspect/heap/holders.h"
#include "inspect/heap/uncounted.h"
#include "inspect/heap/value_share.h"
#include "inspect/target/core_file.h"
#include "platform/linux/procfs.h"
#include "support/text.h"

namespace pyext::heap {
namespace {

Values& python_values(Stop& stop) {
  if (!stop.installation().python && !stop.installation().problem.empty())
    throw Error(stop.installation().problem);
  stop.values().types();  // which throws if there is no Python
  return stop.values();
}

void add_process_size(Target& target, Survey& survey) {
  if (const auto* core = dynamic_cast<const CoreFile*>(&target)) {
    survey.basis = Survey::Basis::kCore;
    survey.process_bytes = core->memory_size();
  } else if (!target.identity().empty()) {  // so it is on this machine
    const int pid = target.info().pid;
    const std::vector<int> threads = procfs::thread_ids(pid);
    // The main thread may have exited, and then shows no memory.
    for (size_t i = 0; i < threads.size() && survey.process_bytes == 0; ++i)
      survey.process_bytes =
          uint64_t{1024} * static_cast<uint64_t>(procfs::number(pid, threads[i], "VmRSS"));
    if (survey.process_bytes > 0) survey.basis = Survey::Basis::kResident;
  }
}

// The process itself, and then the devices that hold the most.
std::vector<uint32_t> devices_in_order(const Graph& graph) {
  const Shapes& shapes = graph.reader.shapes();
  std::vector<uint64_t> bytes(shapes.devices().size());
  for (size_t i = 0; i < shapes.size(); ++i) bytes[shapes[i].device] += graph.tallies[i].bytes;
  std::vector<uint32_t> devices(bytes.size());
  std::iota(devices.begin(), devices.end(), 0);
  std::stable_sort(devices.begin() + 1, devices.end(),
                   [&](uint32_t a, uint32_t b) { return bytes[a] > bytes[b]; });
  return devices;
}

void add_blocks(const Graph& graph, uint32_t device, Survey& survey) {
  const Shapes& shapes = graph.reader.shapes();
  const auto first = std::ssize(survey.blocks);
  for (size_t i = 0; i < graph.tallies.size(); ++i) {
    const Graph::Tally& tally = graph.tallies[i];
    if (shapes[i].kind == Shape::Kind::kBlock && shapes[i].device == device && tally.count > 0) {
      survey.blocks.push_back(
          {std::string(shapes[i].category), shapes.devices()[device], tally.count, tally.bytes});
    }
  }
  std::ranges::stable_sort(survey.blocks.begin() + first, survey.blocks.end(), std::greater(),
                           &BlockTotal::bytes);
}

// Classes that have the same name count as one, as those that a function makes at each call do.
void add_types(const Graph& graph, Survey& survey) {
  const Shapes& shapes = graph.reader.shapes();
  std::unordered_map<std::string, size_t> positions;
  for (size_t i = 0; i < graph.tallies.size(); ++i) {
    const Graph::Tally& tally = graph.tallies[i];
    if (!shapes[i].is_object() || tally.count == 0) continue;
    const auto [entry, is_new] = positions.emplace(shapes.name_of(shapes[i]), survey.types.size());
    if (is_new) survey.types.push_back({entry->first});
    TypeTotal& total = survey.types[entry->second];
    total.count += tally.count;
    total.tracked += tally.tracked;
    total.bytes += tally.bytes;
    total.attribute_bytes += tally.attribute_bytes;
    survey.object_count += tally.count;
    survey.object_bytes += tally.bytes + tally.attribute_bytes;
  }
  std::ranges::stable_sort(survey.types, std::greater(),
                           [](const TypeTotal& each) { return each.bytes + each.attribute_bytes; });
}

void add_notes(const Graph& graph, std::vector<std::string>& notes) {
  NodeReader& reader = graph.reader;
  if (graph.damaged > 0) {
    notes.push_back(fmt::format("{} led to no readable object, so what lies beyond is not counted.",
                                count_of(graph.damaged, "reference")));
  }
  if (reader.failure_count() > 0) {
    notes.push_back(fmt::format("pyext could not tell all that {} holds. The first reason: {}",
                                count_of(reader.failure_count(), "object"),
                                reader.first_failure()));
  }
  if (std::ranges::any_of(reader.roots().runtime.interpreters, &cpython::Interpreter::collecting))
    notes.emplace_back("The garbage collector was at work, so some garbage may be missing.");
  std::ranges::copy(reader.values().process().target().info().notes, std::back_inserter(notes));
}

void visit_place(Place& place, const std::function<void(Place&)>& visit) {
  visit(place);
  for (Place& keeper : place.kept_by) visit_place(keeper, visit);
}

void visit_holders(std::vector<Holder>& holders, const std::function<void(Place&)>& visit) {
  for (Holder& holder : holders) {
    visit_place(holder.place, visit);
    for (Place& other : holder.shared_with) visit_place(other, visit);
  }
}

void add_referrers(const Graph& graph, const Forest& others, Node subject, size_t most,
                   ValueSurvey& survey) {
  const Places places(graph, others);
  for (const Node source : others.order) {
    const auto count = static_cast<size_t>(std::ranges::count_if(
        graph.edges_of(source), [&](Edge edge) { return edge.target == subject; }));
    survey.referrer_count += count;
    // Two variables of one frame may have it, and so may all items of a list.
    for (size_t i = 0; i < std::min<size_t>(count, 3) && survey.referrers.size() < most; ++i)
      survey.referrers.push_back(places.through(source, subject, i));
  }
}

}  // namespace

Survey take_survey(Stop& stop, const SurveyOptions& options) {
  Survey survey;
  add_process_size(stop.process().target(), survey);
  NodeReader reader(python_values(stop), Budget::cached_pages(options), survey.notes);
  const Graph graph = read_graph(reader, options);
  survey.cut = graph.cut;
  add_types(graph, survey);
  add_notes(graph, survey.notes);
  const Forest forest = forest_of_process(graph);
  const Places places(graph, forest);
  for (const uint32_t device : devices_in_order(graph)) {
    add_blocks(graph, device, survey);
    std::ranges::move(find_holders(graph, forest, places, device, options.holders),
                      std::back_inserter(survey.holders));
  }
  return survey;
}

ValueSurvey survey_value(Stop& stop, Address value, const std::string& expression,
                         const SurveyOptions& options) {
  ValueSurvey survey;
  NodeReader reader(python_values(stop), Budget::cached_pages(options), survey.notes);
  const Graph graph = read_graph(reader, options, value);
  const Address native = reader.node_of_native(value);
  const Node subject = graph.find(native ? native : value);
  if (subject == kNoNode) throw Error("{} is no Python object that pyext can read.", expression);
  add_notes(graph, survey.notes);

  const Forest others = forest_without(graph, subject);
  add_referrers(graph, others, subject, options.holders, survey);
  const Forest own = forest_of_value(graph, subject);
  const Places places(graph, own, expression);
  survey.place = places.of(subject);
  for (const uint32_t device : devices_in_order(graph)) {
    ValueSurvey::Share share = share_on(graph, own, others, device);
    if (device != 0 && share.alone + share.shared == 0) continue;
    survey.shares.push_back(std::move(share));
    std::ranges::move(find_holders(graph, own, places, device, options.holders),
                      std::back_inserter(survey.parts));
  }
  note_unknown_sharers(survey);
  note_uncounted_memory(graph, own, survey.notes);
  return survey;
}

void for_each_place(Survey& survey, const std::function<void(Place&)>& visit) {
  visit_holders(survey.holders, visit);
}

void for_each_place(ValueSurvey& survey, const std::function<void(Place&)>& visit) {
  visit(survey.place);
  visit_holders(survey.parts, visit);
  for (Place& referrer : survey.referrers) visit_place(referrer, visit);
  for (ValueSurvey::Share& share : survey.shares) {
    for (Place& other : share.shared_with) visit_place(other, visit);
  }
}

}  // namespace pyext::heap

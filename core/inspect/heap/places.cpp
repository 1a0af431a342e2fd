#include "inspect/heap/places.h"

#include "inspect/heap/path_writer.h"
#include "support/log.h"

namespace pyext::heap {

bool has_named_edge(const Graph& graph, Node source, Node target) {
  return std::ranges::any_of(graph.edges_of(source),
                             [&](Edge edge) { return edge.is_named && edge.target == target; });
}

Places::Places(const Graph& graph, const Forest& forest, std::string subject)
    : graph_(graph), forest_(forest), subject_(std::move(subject)) {}

bool Places::is_dict_of(Node instance, Node dict) const {
  return Forest::is_node(instance) && graph_.shape(instance).is_object() &&
         graph_.reader.objects().dict_of(graph_.address(instance), graph_.shape(instance)) ==
             graph_.address(dict);
}

bool Places::is_inside(Node node) const {
  constexpr size_t kMostMembers = 4096;
  Node owner = forest_.parent[node];
  if (graph_.shape(node).is_inside)
    return Forest::is_node(owner) && forest_.parent[owner] != Forest::kScope;
  if (!Forest::is_node(owner) || !graph_.shape(node).is_mapping()) return false;
  if (is_dict_of(owner, node)) return true;
  if (is_dict_of(forest_.parent[owner], owner)) owner = forest_.parent[owner];
  if (!graph_.shape(owner).is_object()) return false;
  try {
    const cpython::Object model(graph_.address(owner));
    Members* members = graph_.reader.values().members_of(model);
    if (!members) return false;
    // It is the inside if a member is one of its values.
    const auto shown = members->attributes(model, kMostMembers).found;
    const auto edges = graph_.edges_of(node);
    return std::ranges::any_of(edges.first(std::min(edges.size(), kMostMembers)), [&](Edge edge) {
      return edge.is_named && forest_.parent[edge.target] == node &&
             std::ranges::count(shown, graph_.address(edge.target),
                                [](const auto& each) { return Address(each.value); }) > 0;
    });
  } catch (const Error& error) {
    log::failure("read the members of an object", error);
    return false;
  }
}

Place Places::of_root(Node root) const {
  const Roots& roots = graph_.reader.roots();
  const Address node = graph_.address(root);
  const Address address = graph_.reader.true_address(node);
  if (forest_.parent[root] == Forest::kSubject)
    return {.kind = Place::Kind::kSubject, .path = subject_};
  if (forest_.parent[root] == Forest::kGarbage)
    return {.kind = Place::Kind::kGarbage, .path = hex(address)};
  const auto scope_in = [&](const std::vector<Roots::Scope>& scopes) {
    const auto found = std::ranges::find(scopes, address, &Roots::Scope::address);
    return found == scopes.end() ? nullptr : &found->place;
  };
  if (forest_.parent[root] == Forest::kScope) {
    for (const auto* scopes : {&roots.programs, &roots.frames, &roots.libraries}) {
      const Place* known = scope_in(*scopes);
      if (!known) continue;
      Place place = *known;
      place.scope_address = address;
      return place;
    }
  }
  Place place;
  if (const auto frame = graph_.operand_frames.find(node); frame != graph_.operand_frames.end()) {
    place = roots.frames[frame->second].place;
    place.kind = Place::Kind::kTemporary;
  } else if (const Place* thread = scope_in(roots.thread_dicts)) {
    place = *thread;
  }
  place.path = hex(address);
  return place;
}

Place Places::of_chain(const std::vector<Node>& chain, size_t skipped) const {
  constexpr size_t kLongestPath = 100;
  PathWriter writer(graph_, of_root(chain.front()), chain.front());
  for (size_t i = 1; i < std::min(chain.size(), kLongestPath); ++i)
    writer.go_to(chain[i], i + 1 == chain.size() ? skipped : 0);
  Place place = writer.finish();
  place.is_exact = place.is_exact && chain.size() <= kLongestPath;
  return place;
}

Place Places::through(Node source, Node target, size_t skipped) const {
  std::vector<Node> chain = forest_.chain_to(source);
  chain.push_back(target);
  return of_chain(chain, skipped);
}

}  // namespace pyext::heap

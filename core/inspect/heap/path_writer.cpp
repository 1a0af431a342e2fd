#include "inspect/heap/path_writer.h"

#include <cctype>

#include "inspect/cpython/code.h"
#include "inspect/cpython/objects.h"
#include "inspect/heap/places.h"
#include "inspect/values/dict_keys.h"
#include "inspect/values/path.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::heap {
namespace {

constexpr size_t kLongestName = 200;

// Takes a named link to one target.
class LinkFinder final : public LinkSink {
 public:
  LinkFinder(Address target, size_t skipped) : target_(target), skipped_(skipped) {}

  // Null if the target has changed since the walk.
  const Link* find(NodeReader& reader, Address source, const Shape& shape) {
    try {
      reader.describe(source, shape, *this);
      return nullptr;
    } catch (const Found& found) {
      link_ = found.link;
      link_.text = text_;
      return &link_;
    }
  }

  void link(Address target, const Link& how) override {
    if (target != target_ || how.kind == Link::Kind::kHidden || skipped_-- > 0) return;
    text_ = how.text;
    throw Found{how};
  }

 private:
  struct Found {
    Link link;
  };

  Address target_;
  size_t skipped_;
  Link link_;
  std::string text_;
};

bool is_identifier(std::string_view text) {
  return !text.empty() && !std::isdigit(static_cast<unsigned char>(text[0])) &&
         text.size() < kLongestName &&
         std::ranges::all_of(
             text, [](unsigned char c) { return std::isalnum(c) || c == '_' || c >= 0x80; });
}

std::string name_of_variable(const cpython::Python& python, cpython::Object code, uint64_t index) {
  const auto& layout = python.layout.code;
  for (const auto field : {layout.names, layout.cell_names, layout.free_names}) {
    if (!field) continue;
    const cpython::Object names = python.read(code, field);
    const size_t count = cpython::sequence_size(python, names);
    if (index < count)
      return cpython::read_str(python, cpython::sequence_items(python, names, 1, index).at(0));
    index -= count;
  }
  throw ReadError(code, "code with too few variables");
}

}  // namespace

PathWriter::PathWriter(const Graph& graph, Place start, Node root)
    : graph_(graph),
      values_(graph.reader.values()),
      place_(std::move(start)),
      node_(root),
      in_attributes_(place_.path.empty()) {
  arrive(root);
}

void PathWriter::arrive(Node node) {
  place_.address = graph_.reader.true_address(graph_.address(node));
  place_.type = graph_.reader.shapes().name_of(graph_.shape(node));
  if (!graph_.shape(node).is_object()) return;
  const cpython::Object object(place_.address);
  try {
    if (Members* members = values_.members_of(object))
      model_ = {object, members, place_.path.size()};
  } catch (const Error& error) {
    log::failure("tell whether an object has members", error);
  }
}

void PathWriter::go_to(Node next, size_t skipped) {
  const Shape& shape = graph_.shape(node_);
  LinkFinder finder(graph_.address(next), skipped);
  const bool is_private = graph_.shape(next).is_inside && !place_.path.empty();
  const bool is_wanted = ((place_.is_exact && !is_private) || shape.has_variables()) &&
                         has_named_edge(graph_, node_, next);
  const Link* link = is_wanted ? finder.find(graph_.reader, graph_.address(node_), shape) : nullptr;
  try {
    if (link) follow(*link, next);
    place_.is_exact = link != nullptr;
  } catch (const Error& error) {
    log::failure("name a link", error);
    place_.is_exact = false;
  }
  if (place_.is_exact && !in_attributes_) arrive(next);
  node_ = next;
}

void PathWriter::follow(const Link& link, Node next) {
  using enum Link::Kind;
  const bool was_in_variable = std::exchange(in_variable_, false);
  const Node function = std::exchange(function_, kNoNode);
  switch (link.kind) {
    case kVariable:
      enter_variable(link);
      break;
    case kAttribute:
      in_attributes_ = true;
      [[fallthrough]];
    case kKey:
      add_key(cpython::Object(link.object), next);
      break;
    case kIndex:
      place_.path += fmt::format("[{}]", link.index);
      if (function == kNoNode) break;
      if (const auto cells =
              cpython::read_closure(values_.types(), cpython::Object(graph_.address(function)));
          link.index < cells.size())
        place_.closure_variable = cells[link.index].name;
      break;
    case kMember:
      place_.path += fmt::format(".{}", link.text);
      if (link.text == "__closure__" && graph_.shape(node_).type->derives_from("function"))
        function_ = node_;
      break;
    case kCell:
      if (!was_in_variable) place_.path += ".cell_contents";
      break;
    default:
      place_.path += link.text;
      break;
  }
  in_attributes_ = link.kind == kDict;
}

void PathWriter::enter_variable(const Link& link) {
  const cpython::Python& python = values_.types().python();
  const cpython::Object code(link.object);
  std::string name = name_of_variable(python, code, link.index);
  if (graph_.shape(node_).kind != Shape::Kind::kRunningFrame) {
    Place inner{.kind = Place::Kind::kSuspended,
                .scope = cpython::read_code_object(python, code).function,
                .scope_address = graph_.address(node_)};
    inner.kept_by.push_back(place_.kept_by.empty() ? place_ : place_.kept_by.front());
    place_ = std::move(inner);
  }
  place_.path = std::move(name);
  in_variable_ = true;
  model_ = {};
}

// `model.fc` and `model[0]`, for what is stored as model._modules['fc'].
bool PathWriter::add_member(const std::string& name, Node next) {
  if (!model_.members) return false;
  const Address target = graph_.address(next);
  const auto position = parse_unsigned(name);
  const bool is_child = position && *position < model_.members->child_count(model_.object) &&
                        model_.members->child(model_.object, *position) == target;
  if (!is_child && (!is_identifier(name) || model_.members->member(model_.object, name) != target))
    return false;
  place_.path.resize(model_.path_length);
  place_.path += is_child ? "[" + name + "]" : "." + name;
  return true;
}

// A path, a date or an enum's member says more than its address does. Its text is taken only if it
// leads to the same value, since two keys may look alike.
std::string PathWriter::subscript_for(cpython::Object key, Node next) {
  constexpr size_t kLongestKey = 60;
  constexpr uint64_t kMostKeysCompared = 1000;
  std::string plain = key_text(values_, key);
  const cpython::Object dict(graph_.address(node_));
  const Shape& shape = graph_.shape(node_);
  if (plain != hex(key) || !shape.is_mapping() ||
      graph_.reader.objects().length_of(dict, shape) > kMostKeysCompared)
    return plain;
  std::string text = as_subscript(values_.repr(key, kLongestKey));
  if (contains(text, "…") || text.find_first_of("<`\\") != std::string::npos) return plain;
  try {
    if (value_for_key(values_, dict, text) == graph_.address(next)) return text;
  } catch (const Error& error) {
    log::trace("a key's text does not lead to its value: {}", error.what());
  }
  return plain;
}

void PathWriter::add_key(cpython::Object key, Node next) {
  const cpython::Python& python = values_.types().python();
  const bool is_str = cpython::has_type_flag(python, key, python.layout.type_flag.is_str);
  const std::string name = is_str ? cpython::read_str(python, key, kLongestName) : "";
  if (in_attributes_ && is_identifier(name)) {
    place_.path += place_.path.empty() ? name : "." + name;
  } else if (!add_member(name, next)) {
    const std::string subscript = subscript_for(key, next);
    if (in_attributes_) place_.path += place_.path.empty() ? "globals()" : ".__dict__";
    place_.path += "[" + subscript + "]";
  }
}

Place PathWriter::finish() {
  if (place_.path.empty()) {
    place_.path = place_.kind == Place::Kind::kGlobal ? "globals()" : "locals()";
  } else if (in_attributes_ && place_.is_exact) {
    place_.path += ".__dict__";
    arrive(node_);
  }
  return std::move(place_);
}

}  // namespace pyext::heap

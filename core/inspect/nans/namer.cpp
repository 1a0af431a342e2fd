#include "inspect/nans/namer.h"

#include "inspect/values/array_objects.h"
#include "inspect/values/path.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::nans {

Namer::Way Namer::way_to(const Models::Part& part, Scopes::Reach reach) {
  Way way = way_to(part.model, reach, Through::kWalk);
  way.path += text_of(models_.steps_to(part));
  way.pattern += ".*";
  return way;
}

// An optimizer keeps its state by parameter, and the parameter's path says more than its address.
std::string Namer::key_of(const Way& dict, cpython::Object key) {
  const Models::Part* part = models_.part_of(key);
  using enum Scopes::Reach;
  return part ? way_to(*part, dict.starts_near ? kSelectedFrame : kAllFrames).path
              : key_text(values_, key);
}

Namer::Way Namer::way_to(size_t place, Scopes::Reach reach, Through through) {
  const Place& at = walk_.place(place);
  const Models::Part* part = through == Through::kModels ? models_.part_of(at.object) : nullptr;
  if (part) return way_to(*part, reach);
  if (at.step == Place::Step::kVariable) {
    const std::string name = scopes_.name_of(*at.scope, {at.name, at.object}, reach);
    return {name, at.name, at.scope, name == at.name && scopes_.is_near(name)};
  }
  if (at.parent == kNone) return {hex(at.object), "*"};
  Way way = way_to(at.parent, reach, through);
  const bool is_attribute = at.step == Place::Step::kAttribute;
  way.pattern += is_attribute ? "." + at.name : "[]";
  if (at.step == Place::Step::kIndex) {
    way.path += fmt::format("[{}]", at.index);
  } else if (at.step == Place::Step::kColumn) {
    way.path += at.name;
  } else if (at.step == Place::Step::kCell) {
    way.path += fmt::format(".__closure__[{}].cell_contents", at.index);
  } else if (at.step == Place::Step::kKey) {
    way.path +=
        "[" + (through == Through::kModels ? key_of(way, at.key) : key_text(values_, at.key)) + "]";
  } else if (is_attribute &&
             (is_name(at.name) || values_.members_of(walk_.place(at.parent).object))) {
    way.path += step_to_part(at.name);
  } else {
    way.path = hex(at.object);
  }
  return way;
}

Namer::Way Namer::way_to(const Arrays& arrays, const Array& array) {
  if (array.place != kNone) return way_to(array.place, Scopes::Reach::kAllFrames, Through::kModels);
  if (array.owner == kNone) return {address_of(array), "*"};
  Way way = way_to(arrays, arrays[array.owner]);
  way.path += ".grad";
  way.pattern += ".grad";
  return way;
}

std::string Namer::address_of(const Array& array) {
  if (array.place != kNone) {
    const Place& at = walk_.place(array.place);
    return hex(at.object) + (at.step == Place::Step::kColumn ? at.name : "");
  }
  // Only its Python object leads from a wrapper to its elements.
  const cpython::Object object = values_.read_array(array.handle).has_values()
                                     ? cpython::Object()
                                     : object_of_array(values_, array.handle);
  return object ? hex(object) : hex(array.handle.address);
}

// A terminal must show the path as it is, and lldb takes what is in backticks for an expression.
bool Namer::leads_to(const std::string& path, const tensor::View& view) try {
  if (printable(path) != path || contains(path, "`")) return false;
  const auto result = scopes_.evaluate(path);
  const auto found = result ? guides_.elements_in(result->value) : std::nullopt;
  return found && found->data == view.data && found->shape == view.shape &&
         found->strides == view.strides;
} catch (const Error& error) {
  log::debug("the path {} does not work: {}", printable(path), error.what());
  return false;
}

Item Namer::item_of(const Arrays& arrays, const std::vector<Vertex>& vertices, size_t array) {
  const Array& found = arrays[array];
  Item item{.role = found.role, .view = found.view, .nan = found.nan, .inf = found.inf};
  Way way;
  try {
    way = way_to(arrays, found);
  } catch (const ReadError& error) {
    log::failure("spell the path of an array", error);
  }
  item.path = leads_to(way.path, found.view) ? way.path : address_of(found);
  item.group = groups_.try_emplace({found.role, way.pattern}, groups_.size()).first->second;
  if (way.scope) {
    item.frame = way.scope->label;
    item.tid = way.scope->tid;
  }
  if (found.saved_by != kNone) {
    const Node& node = vertices[found.saved_by].node;
    item.saved_by =
        fmt::format("{}{} seq {}", found.is_checkpoint_input ? "the checkpoint around " : "",
                    node.name, node.sequence);
  }
  return item;
}

const std::string& Namer::model_at(size_t place) {
  const auto [entry, is_new] = model_paths_.try_emplace(place);
  if (is_new) entry->second = way_to(place, Scopes::Reach::kAllFrames, Through::kWalk).path;
  return entry->second;
}

bool Namer::is_private(size_t place) const {
  for (; place != kNone; place = walk_.place(place).parent) {
    const Place& at = walk_.place(place);
    if (models_.part_of(at.object)) return false;
    if (at.step == Place::Step::kAttribute && at.name.starts_with('_')) return true;
  }
  return false;
}

}  // namespace pyext::nans

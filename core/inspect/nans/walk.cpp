#include "inspect/nans/walk.h"

#include <algorithm>
#include <cmath>

#include "inspect/cpython/computed_members.h"
#include "inspect/cpython/containers.h"
#include "inspect/cpython/dicts.h"
#include "inspect/cpython/generators.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/pending_exception.h"
#include "inspect/tensor/reader.h"
#include "inspect/values/object_children.h"
#include "inspect/values/parts.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::nans {
namespace {

using cpython::Object;

constexpr size_t kMostObjects = 1'000'000;
constexpr size_t kMostItems = 1'000'000;  // of one container
constexpr size_t kMostSteps = 32;
constexpr size_t kMostBadNumbers = 10'000;

bool derives_from_any(const cpython::Type& type, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](auto name) { return type.derives_from(name); });
}

// As `from math import inf` makes one.
bool names_a_constant(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::count(std::array{"nan", "inf", "ninf", "pinf", "infty", "infinity"}, name) >
         0;
}

bool is_finite_number(Memory& memory, const tensor::View& view) {
  return std::isfinite(tensor::real_value(view.dtype, tensor::read_element(memory, view, 0)));
}

Place place_of(const Child& child) {
  switch (child.kind) {
    case Child::Kind::kIndex:
      return {.object = child.object, .step = Place::Step::kIndex, .index = child.index};
    case Child::Kind::kKey:
      return {.object = child.object, .step = Place::Step::kKey, .key = child.key};
    case Child::Kind::kAttribute:
      return {child.object, Place::Step::kAttribute, std::string(child.attribute)};
    case Child::Kind::kSetMember:
      break;
  }
  return {child.object};
}

}  // namespace

Walk::Shape Walk::shape_of(Object object) {
  const cpython::Type& type = values_.types().of(object);
  if (const auto known = shapes_.find(type.address); known != shapes_.end()) return known->second;
  Shape shape = Shape::kOther;
  if (derives_from_any(type, {"int", "str", "bytes", "NoneType", "code", "module", "property",
                              "builtin_function_or_method"})) {
    shape = Shape::kLeaf;
  } else if (type.derives_from("type")) {
    shape = Shape::kClass;
  } else if (type.derives_from("function")) {
    shape = Shape::kFunction;
  } else if (derives_from_any(type, {"generator", "coroutine", "async_generator"})) {
    shape = Shape::kGenerator;
  } else if (guides_.number_type(type)) {
    shape = Shape::kNumber;
  }
  return shapes_[type.address] = shape;
}

void Walk::add_number(Place place) {
  const bool is_named =
      place.step == Place::Step::kVariable || place.step == Place::Step::kAttribute;
  if (place.tier == kConstants || (is_named && names_a_constant(place.name))) return;
  auto view = guides_.elements_in(place.object);
  if (!view) return;
  ++number_count_;
  if (is_finite_number(values_.memory(), *view)) return;
  if (bad_numbers_.size() == kMostBadNumbers) {
    has_too_many_numbers_ = true;
    return;
  }
  bad_numbers_.push_back({places_.size(), {}, std::move(*view)});
  places_.push_back(std::move(place));
}

void Walk::add(Place place) try {
  check_interrupt();
  const Shape shape = place.object ? shape_of(place.object) : Shape::kLeaf;
  if (shape == Shape::kLeaf) return;
  if (shape == Shape::kNumber) {
    add_number(std::move(place));
    return;
  }
  const auto known = tiers_.find(place.object);
  if (known != tiers_.end() && known->second <= place.tier) return;
  if (place.depth > kMostSteps) {
    ++too_deep_;
  } else if (tiers_.size() >= kMostObjects) {
    has_too_many_ = true;
  } else {
    tiers_[place.object] = place.tier;
    waiting_.at(place.tier).push_back(places_.size());
    places_.push_back(std::move(place));
  }
} catch (const ReadError& error) {
  log::failure("read an object to search", error);
  ++damaged_;
}

void Walk::add_child(size_t parent, Place child, Tier at_least) {
  const Place& outer = places_[parent];
  if (child.step == Place::Step::kAddress) at_least = std::max(at_least, kDetours);
  child.parent = parent;
  child.scope = outer.scope;
  child.depth = static_cast<uint8_t>(outer.depth + 1);
  child.tier = std::max<uint8_t>(outer.tier, at_least);
  add(std::move(child));
}

void Walk::add_object(Object object) {
  add({.object = object, .tier = kDetours});
}

void Walk::read_variables(const Scope& scope, bool of_globals, std::vector<Place>& found) try {
  const cpython::Python& python = values_.types().python();
  const Object globals = scope.globals;
  if (of_globals ? !globals_.insert(globals).second : !scope.frame) return;
  const cpython::Variables variables =
      of_globals ? cpython::read_namespace(python, globals)
                 : cpython::read_all_locals(values_.types(), *scope.frame);
  if (variables.names_not_read > 0) ++too_long_;
  Tier tier = kOwn;
  if (scope.kind == Scope::Kind::kLibraryFrame) tier = of_globals ? kConstants : kLibraryFrames;
  for (const cpython::Variable& each : variables.found) {
    if (each.name.starts_with("__") && each.name.ends_with("__")) continue;
    found.push_back({.object = each.value,
                     .step = Place::Step::kVariable,
                     .name = each.name,
                     .scope = &scope,
                     .tier = tier});
  }
} catch (const ReadError& error) {
  log::failure("search a frame's variables", error);
  ++damaged_;
}

void Walk::add_variables(const std::vector<Scope>& scopes) {
  std::vector<Place> variables;
  using enum Scope::Kind;
  for (const Scope::Kind kind : {kOwnFrame, kOwnModule, kLibraryFrame}) {
    for (const bool of_globals : {false, true}) {
      for (const Scope& scope : scopes) {
        if (scope.kind == kind) read_variables(scope, of_globals, variables);
      }
    }
  }
  // Any other name for the same object says more.
  std::ranges::stable_partition(variables, [](const Place& each) { return each.name != "self"; });
  std::set<std::pair<std::string, Address>> added;
  for (Place& each : variables) {
    if (added.emplace(each.name, each.object).second) add(std::move(each));
  }
}

void Walk::visit_class(size_t at) {
  const cpython::Python& python = values_.types().python();
  const Object dict = python.read(places_[at].object, python.layout.type.dict);
  if (!dict) return;
  for (const cpython::Variable& each : cpython::read_namespace(python, dict).found) {
    if (!each.name.starts_with("__"))
      add_child(at, {each.value, Place::Step::kAttribute, each.name}, kConstants);
  }
}

void Walk::visit_function(size_t at) {
  cpython::Types& types = values_.types();
  const Object function = places_[at].object;
  size_t cell = 0;
  for (const cpython::Variable& each : cpython::read_closure(types, function))
    add_child(at, {.object = each.value, .step = Place::Step::kCell, .index = cell++}, kDetours);
  for (const auto& [name, value] : types.attributes(function, kMostItems).found) {
    if (!name.starts_with("__")) add_child(at, {value, Place::Step::kAttribute, name}, kDetours);
  }
  for (const auto& each : cpython::computed_members(types.python().layout, types.of(function))) {
    const auto defaults = values_.memory().read<Object>(function + each.offset);
    add_child(at, {defaults, Place::Step::kAttribute, each.name}, kConstants);
  }
}

// What an object keeps where no attribute shows it.
void Walk::visit_hidden(size_t at, const cpython::Type& type) {
  cpython::Types& types = values_.types();
  const cpython::Python& python = types.python();
  const Object object = places_[at].object;
  if (type.derives_from("_queue.SimpleQueue")) {
    for (const Object item : cpython::simple_queue_items(python, object, kMostItems))
      add_child(at, {item});
  } else if (type.derives_from("BaseException")) {
    for (const cpython::Frame& frame : cpython::raising_frames(python, object)) {
      if (cpython::has_namespace(python, frame)) continue;
      for (const cpython::Variable& each : cpython::read_locals(types, frame).found)
        add_child(at, {each.value});
    }
  } else if (type.derives_from("_thread._local")) {
    // A dict has the attributes for each thread. From 3.13 no key comes before it.
    const uint64_t position = python.layout.minor >= 13 ? 3 : 4;
    const auto by_thread =
        python.memory.read<Object>(object + python.layout.object.header_size + (position * kWord));
    if (!by_thread) return;
    for (const cpython::Item& each : cpython::Dict::of(python, by_thread).items(kMostItems))
      add_child(at, {each.value});
  }
}

void Walk::visit_generator(size_t at) {
  const cpython::Python& python = values_.types().python();
  if (python.layout.minor < 8) return;
  const cpython::Generator generator = cpython::read_generator(python, places_[at].object);
  using enum cpython::Generator::State;
  if (generator.state != kSuspended && generator.state != kNew) return;
  const auto frame = cpython::FrameReader(python).read_frame(generator.frame);
  if (!frame) return;
  for (const cpython::Variable& each : cpython::read_locals(values_.types(), *frame).found)
    add_child(at, {each.value});
}

void Walk::visit_table(size_t at, Table& table) {
  constexpr size_t kMostColumns = 100'000;
  const Object object = places_[at].object;
  if (table.column_count(object) > kMostColumns) ++too_long_;
  for (Table::Column& column : table.columns(object, 0, kMostColumns)) {
    arrays_.push_back({places_.size(), {}, std::move(column.view)});
    places_.push_back({.object = object,
                       .step = Place::Step::kColumn,
                       .name = std::move(column.step),
                       .parent = at});
  }
}

void Walk::visit_instance(size_t at) {
  const Object object = places_[at].object;
  if (Table* table = table_of(values_, object)) {
    visit_table(at, *table);
    return;
  }
  const cpython::Type& type = values_.types().of(object);
  if (auto view = guides_.elements_in(object)) {
    const ArrayHandle handle = guides_.handle_of(object, type);
    // A program may hang more arrays on a native one. Those of a wrapper are its elements.
    const bool has_more = handle && view->kind == type.name;
    arrays_.push_back({at, handle, std::move(*view)});
    if (!has_more) return;
  } else if (auto parts = guides_.parts_of(object)) {
    modules_.push_back({at, std::move(*parts)});
  } else if (const auto stand_in = guides_.stand_in_of(object, type)) {
    stand_ins_.emplace(stand_in->array.address, stand_in->parameter);
  }
  const bool is_whole = for_each_child(values_, object, kMostItems, [&](const Child& child) {
    add_child(at, place_of(child));
    if (child.key) add_child(at, {child.key}, kConstants);
  });
  if (!is_whole) ++too_long_;
  for (auto& [name, value] : built_in_attributes(values_.types(), object))
    add_child(at, {value, Place::Step::kAttribute, std::move(name)}, kDetours);
  visit_hidden(at, type);
}

void Walk::visit(size_t at) {
  const Object object = places_[at].object;
  switch (shape_of(object)) {
    case Shape::kClass:
      visit_class(at);
      break;
    case Shape::kFunction:
      visit_function(at);
      break;
    case Shape::kGenerator:
      visit_generator(at);
      break;
    default:
      visit_instance(at);
  }
}

void Walk::run() {
  for (std::deque<size_t>& waiting : waiting_) {
    for (; !waiting.empty(); waiting.pop_front()) {
      const Place& place = places_[waiting.front()];
      if (tiers_[place.object] != place.tier) continue;
      tiers_[place.object] = kOwn;  // so that no later way adds it again
      try {
        visit(waiting.front());
      } catch (const ReadError& error) {
        log::failure("search an object", error);
        ++damaged_;
      }
    }
  }
}

Object Walk::parameter_behind(ArrayHandle array) const {
  const auto found = stand_ins_.find(array.address);
  return found == stand_ins_.end() ? Object() : found->second;
}

std::vector<std::string> Walk::gaps() const {
  std::vector<std::string> gaps;
  const auto add_gap = [&](uint64_t count, std::string_view noun, const std::string& why) {
    if (count > 0) gaps.push_back(fmt::format("{} {}.", count_of(count, noun), why));
  };
  add_gap(damaged_, "object", "could not be read");
  add_gap(too_long_, "container", "had too many items to search to the end");
  add_gap(too_deep_, "object", fmt::format("lay more than {} steps from a variable", kMostSteps));
  if (has_too_many_)
    gaps.push_back(fmt::format("The search ended after {} objects.", with_commas(kMostObjects)));
  if (has_too_many_numbers_) {
    gaps.push_back(fmt::format("Of the floats that are not finite, only the first {} count.",
                               with_commas(kMostBadNumbers)));
  }
  return gaps;
}

}  // namespace pyext::nans

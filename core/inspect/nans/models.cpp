#include "inspect/nans/models.h"

#include <algorithm>
#include <unordered_set>

#include "inspect/values/path.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::nans {

std::string step_to_part(const std::string& name) {
  if (!name.empty() && is_name("_" + name)) return "." + name;
  return fmt::format("[{0}{1}{0}]", contains(name, "'") ? '"' : '\'', name);
}

std::optional<uint64_t> number_in_step(std::string_view step) {
  return step.starts_with('.') ? parse_unsigned(step.substr(1)) : std::nullopt;
}

Models::Models(const Walk& walk) {
  std::unordered_set<Address> held;
  for (const Walk::Module& module : walk.modules()) {
    modules_.emplace(walk.place(module.place).object, &module);
    for (const ModulePart& part : module.parts) held.insert(part.object);
  }
  // Where two models share a module, the larger one names it.
  std::vector<std::pair<size_t, const Walk::Module*>> outermost;
  for (const Walk::Module& module : walk.modules()) {
    if (!held.contains(walk.place(module.place).object))
      outermost.emplace_back(size_of(module), &without_wrappers(walk, module));
  }
  std::ranges::stable_sort(outermost, std::greater(), [](const auto& each) { return each.first; });
  // Modules that hold each other have no outermost one.
  for (const Walk::Module& module : walk.modules()) outermost.emplace_back(0, &module);
  for (const auto& [size, model] : outermost) {
    if (positions_.emplace(walk.place(model->place).object, kNone).second) add_model(*model);
  }
}

const Walk::Module* Models::module_of(cpython::Object object) const {
  const auto found = modules_.find(object);
  return found == modules_.end() ? nullptr : found->second;
}

// A module that only wraps another one, as for compiling it, gives way if the other is as near.
const Walk::Module& Models::without_wrappers(const Walk& walk,
                                             const Walk::Module& outermost) const {
  constexpr int kMostWrappers = 8;
  const auto distance = [&](const Walk::Module& module) {
    const Place& place = walk.place(module.place);
    return std::tuple(place.tier, place.depth, place.name == "self");
  };
  const Walk::Module* nearest = &outermost;
  const Walk::Module* inner = &outermost;
  for (int i = 0; i < kMostWrappers && inner && inner->parts.size() == 1; ++i) {
    inner = module_of(inner->parts[0].object);
    if (inner && distance(*inner) <= distance(*nearest)) nearest = inner;
  }
  return *nearest;
}

size_t Models::size_of(const Walk::Module& model) const {
  constexpr size_t kMostCounted = 10'000;
  std::unordered_set<const Walk::Module*> seen{&model};
  size_t size = 0;
  for (std::vector<const Walk::Module*> waiting{&model}; !waiting.empty() && size < kMostCounted;) {
    check_interrupt();
    const Walk::Module* module = waiting.back();
    waiting.pop_back();
    size += module->parts.size();
    for (const ModulePart& part : module->parts) {
      const Walk::Module* inner = module_of(part.object);
      if (inner && seen.insert(inner).second) waiting.push_back(inner);
    }
  }
  return size;
}

// Depth first, so that a shared parameter gets the first of its names.
void Models::add_model(const Walk::Module& model) {
  std::vector<Part> waiting;
  const auto open = [&](const Walk::Module& module, size_t owner) {
    const bool has_modules = std::ranges::count(module.parts, Role::kModule, &ModulePart::role) > 0;
    for (auto part = module.parts.rbegin(); part != module.parts.rend(); ++part)
      waiting.push_back(
          {part->object, part->role, model.place, owner, part->name, false, has_modules});
  };
  for (open(model, kNone); !waiting.empty();) {
    check_interrupt();
    Part part = std::move(waiting.back());
    waiting.pop_back();
    const auto [entry, is_new] = positions_.try_emplace(part.object, parts_.size());
    if (!is_new) {
      if (entry->second != kNone) parts_[entry->second].is_shared = true;
      continue;
    }
    if (const Walk::Module* inner = module_of(part.object)) open(*inner, parts_.size());
    parts_.push_back(std::move(part));
  }
}

const Models::Part* Models::part_of(cpython::Object object) const {
  const auto found = positions_.find(object);
  return found == positions_.end() || found->second == kNone ? nullptr : &parts_[found->second];
}

std::vector<std::string> Models::steps_to(const Part& part) const {
  std::vector<std::string> steps{step_to_part(part.name)};
  for (size_t at = part.owner; at != kNone; at = parts_[at].owner)
    steps.push_back(step_to_part(parts_[at].name));
  std::ranges::reverse(steps);
  return steps;
}

// Up to the first number on the way. Without one, the module that holds the part.
Layer Models::layer_of(const Part& part) const {
  std::vector<std::string> steps = steps_to(part);
  const auto numbered = std::ranges::find_if(
      steps, [](const std::string& step) { return number_in_step(step).has_value(); });
  Layer layer;
  if (numbered != steps.end()) {
    layer.number = number_in_step(*numbered);
    steps.erase(numbered, steps.end());
  } else if (steps.size() > 1 && !part.owner_has_modules) {
    steps.pop_back();
  }
  layer.name = text_of(steps);
  if (layer.name.starts_with('.')) layer.name.erase(0, 1);
  return layer;
}

}  // namespace pyext::nans

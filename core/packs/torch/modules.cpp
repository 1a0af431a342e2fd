#include "packs/torch/modules.h"

#include <array>
#include <unordered_set>

#include "inspect/cpython/arguments.h"
#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::torch {
namespace {

using cpython::Object;
using Attributes = std::vector<cpython::Types::Attribute>;

constexpr std::array<std::string_view, 3> kMemberDicts{"_parameters", "_buffers", "_modules"};
constexpr size_t kMostModules = 100'000;
constexpr size_t kMostModulesOpened = 10'000;  // in the search for one path
constexpr size_t kMostCallers = 64;
constexpr size_t kLongestPath = 1024;

std::string joined(const std::string& outer, const std::string& inner) {
  return outer.empty() || inner.empty() ? outer + inner : outer + "." + inner;
}

}  // namespace

bool Modules::is_module(Object object) {
  const cpython::Python& python = types_.python();
  const cpython::Type& type = types_.of(object);
  const auto [entry, is_new] = module_types_.try_emplace(type.address, false);
  if (!is_new || type.is_native()) return entry->second;
  for (const Object base :
       cpython::sequence_items(python, python.read(type.address, python.layout.type.mro), 256)) {
    if (types_.full_name(base) == "torch.nn.modules.module.Module") entry->second = true;
  }
  return entry->second;
}

Object Modules::member_dict(Object module, std::string_view dict) {
  const cpython::Python& python = types_.python();
  const Object found = types_.own_attribute(module, dict);
  // It is missing before __init__ has run, and no dict in a TorchScript module.
  const bool usable =
      found && cpython::has_type_flag(python, found, python.layout.type_flag.is_dict);
  return usable ? found : Object();
}

cpython::Items Modules::members(Object module, std::string_view dict, size_t limit) {
  const Object found = member_dict(module, dict);
  return found ? cpython::mapping_items(types_, found, limit) : cpython::Items{};
}

cpython::Types::Attributes Modules::attributes(Object module, size_t limit) {
  cpython::Types::Attributes all = types_.attributes(module, limit + 64);
  std::erase_if(all.found, [](const auto& attribute) {
    return attribute.name.starts_with('_') || attribute.name == "training";
  });
  for (const std::string_view dict : kMemberDicts) {
    const cpython::Items items = members(module, dict, limit);
    if (!items.is_complete()) all.complete = false;
    for (const auto& [key, value] : items.found) {
      all.found.push_back({cpython::read_str(types_.python(), key), value});
    }
  }
  return all;
}

uint64_t Modules::child_count(Object module) {
  return members(module, "_modules", 0).total;
}

std::optional<uint64_t> Modules::length(Object module) {
  const cpython::Python& python = types_.python();
  const Object type = types_.of(module).address;
  const Object method = types_.class_attribute(type, "__len__");
  for (const Object base :
       cpython::sequence_items(python, python.read(type, python.layout.type.mro), 256)) {
    const std::string name = types_.full_name(base);
    const bool counts_children = name == "torch.nn.modules.container.Sequential" ||
                                 name == "torch.nn.modules.container.ModuleList" ||
                                 name == "torch.nn.modules.container.ModuleDict";
    if (counts_children && types_.class_attribute(base, "__len__") == method)
      return child_count(module);
  }
  return std::nullopt;
}

Object Modules::child(Object module, size_t position) {
  const cpython::Items first = members(module, "_modules", position + 1);
  return !first.gap && position < first.found.size() ? first.found[position].value : Object();
}

Object Modules::member(Object module, std::string_view name) {
  for (const std::string_view dict : kMemberDicts) {
    const Object candidates = member_dict(module, dict);
    if (!candidates) continue;
    if (const Object found = cpython::Dict::of(types_.python(), candidates).get(name)) return found;
  }
  return {};
}

std::optional<std::string> Modules::path_between(Object ancestor, Object module) {
  Search& search = searches_[ancestor];
  if (search.places.try_emplace(ancestor).second) search.waiting.push_back(ancestor);
  while (!search.places.contains(module)) {
    if (search.waiting.empty() || search.opened == kMostModulesOpened ||
        search.places.size() > kMostModules) {
      return std::nullopt;
    }
    const Object parent = search.waiting.front();
    search.waiting.pop_front();
    ++search.opened;
    for (const auto& [name, child] : members(parent, "_modules", kMostModules).found) {
      if (search.places.try_emplace(child, parent, name).second) search.waiting.push_back(child);
    }
  }
  std::string path;
  for (Object step = module; step != ancestor; step = search.places.at(step).parent) {
    if (path.size() > kLongestPath) return std::nullopt;
    path = joined(cpython::read_str(types_.python(), search.places.at(step).name), path);
  }
  return path;
}

Attributes Modules::parameters(Object root) {
  const cpython::Python& python = types_.python();
  Attributes found;
  std::unordered_set<Address> seen;
  // Depth first, so that a shared parameter gets the name that torch lists it under.
  for (Attributes waiting{{"", root}}; !waiting.empty() && seen.size() < kMostModules;) {
    const auto [prefix, module] = std::move(waiting.back());
    waiting.pop_back();
    if (prefix.size() > kLongestPath || !seen.insert(module).second) continue;
    for (const auto& [name, parameter] : members(module, "_parameters", kMostModules).found) {
      found.push_back({joined(prefix, cpython::read_str(python, name)), parameter});
    }
    const std::vector<cpython::Item> below = members(module, "_modules", kMostModules).found;
    for (auto child = below.rbegin(); child != below.rend(); ++child) {
      waiting.push_back({joined(prefix, cpython::read_str(python, child->key)), child->value});
    }
  }
  return found;
}

// A module is looked for below its nearest callers first. That is where it nearly always is, so the
// rest of the model is not read.
std::string Modules::path_from_callers(const Attributes& callers, Object module) {
  for (auto caller = callers.rbegin(); caller != callers.rend(); ++caller) {
    if (const auto path = path_between(caller->value, module)) return joined(caller->name, *path);
  }
  return "";
}

std::vector<std::string> Modules::paths(const std::vector<cpython::Frame>& frames) {
  std::vector<std::string> found(frames.size());
  Attributes callers;  // each with its path, outermost first
  for (size_t i = frames.size(); i-- > 0;) {
    // Every call of a module passes through two frames of this file.
    if (frames[i].code->file.ends_with("/torch/nn/modules/module.py")) continue;
    try {
      // A method may call it anything, and a hook or a helper takes its module first too.
      const Object self = cpython::first_argument(types_, frames[i]);
      if (!self || !is_module(self)) continue;
      const auto known = std::ranges::find(callers, self, &cpython::Types::Attribute::value);
      if (known != callers.end()) {
        found[i] = known->name;
        continue;
      }
      found[i] = path_from_callers(callers, self);
      if (callers.size() < kMostCallers) callers.push_back({found[i], self});
    } catch (const ReadError& error) {
      log::failure("find a frame's module", error);
    }
  }
  return found;
}

}  // namespace pyext::torch

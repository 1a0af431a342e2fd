#include "packs/torch/model_paths.h"

#include <algorithm>
#include <unordered_set>

#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/variables.h"
#include "inspect/stack/library_path.h"
#include "packs/torch/modules.h"
#include "support/log.h"

namespace pyext::torch {
namespace {

using NamedModules = std::vector<cpython::Types::Attribute>;

// The modules in variables, and in the attributes of a `self` such as a trainer.
class ModuleVariables {
 public:
  ModuleVariables(cpython::Types& types, Modules& modules) : types_(types), modules_(modules) {}

  // Outer frames and the user's own come first, as they have the names that the user knows.
  void add_frames(const std::vector<cpython::Frame>& frames) {
    for (const bool in_library : {false, true}) {
      for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
        if (library_path(frame->code->file).has_value() == in_library)
          add_frame(*frame, in_library);
      }
    }
  }

  const NamedModules& found() const { return found_; }

 private:
  void add_frame(const cpython::Frame& frame, bool in_library) try {
    constexpr size_t kMostAttributes = 256;
    for (const cpython::Variable& each : cpython::read_locals(types_, frame).found) {
      if (add(each.name, each.value) || each.name != "self") continue;
      for (const auto& [name, value] : types_.attributes(each.value, kMostAttributes).found)
        add("self." + name, value);
    }
    if (in_library) return;
    const cpython::Python& python = types_.python();
    const cpython::Object globals = python.read(frame.address, python.layout.frame.globals);
    if (!seen_globals_.insert(globals).second) return;
    for (const cpython::Variable& each : cpython::read_namespace(python, globals).found)
      add(each.name, each.value);
  } catch (const ReadError& error) {
    log::failure("look for a model in a frame", error);
  }

  bool add(const std::string& name, cpython::Object value) {
    if (!value || !modules_.is_module(value)) return false;
    if (std::ranges::count(found_, value, &cpython::Types::Attribute::value) == 0)
      found_.push_back({name, value});
    return true;
  }

  cpython::Types& types_;
  Modules& modules_;
  NamedModules found_;
  std::unordered_set<Address> seen_globals_;
};

// A backward node may run on a thread that has no frames, so the other threads count too.
NamedModules module_variables(cpython::Types& types, Modules& modules, Address pthread) {
  constexpr size_t kMostThreads = 64;
  std::vector<cpython::ThreadInfo> threads;
  for (const cpython::Interpreter& each : cpython::read_runtime(types.python()).interpreters)
    threads.insert(threads.end(), each.threads.rbegin(), each.threads.rend());
  std::ranges::stable_partition(threads, [&](const auto& each) { return each.pthread == pthread; });
  threads.resize(std::min(threads.size(), kMostThreads));
  ModuleVariables variables(types, modules);
  cpython::FrameReader reader(types.python());
  for (const cpython::ThreadInfo& each : threads)
    variables.add_frames(reader.read(each.address).frames);
  return variables.found();
}

// From the variable that is highest in the model. `layer` of a loop says less than
// `model.layers.3`.
std::string path_from_variables(Modules& modules, const NamedModules& variables,
                                cpython::Object module) {
  const cpython::Types::Attribute* best = nullptr;
  std::string below;
  for (const cpython::Types::Attribute& each : variables) {
    const std::optional<std::string> path = modules.path_between(each.value, module);
    if (!path || (best && !modules.path_between(each.value, best->value))) continue;
    best = &each;
    below = *path;
  }
  if (!best) return "";
  return below.empty() ? best->name : best->name + "." + below;
}

}  // namespace

ModuleInModel find_in_model(Stop& stop, const ThreadStack& thread,
                            const std::vector<cpython::Object>& calls) {
  cpython::Types& types = stop.values().types();
  Modules modules(types);
  const NamedModules variables = module_variables(types, modules, thread.pthread);
  NamedModules callers;
  for (const cpython::Object module : calls) {
    std::string path = modules.path_from_callers(callers, module);
    if (path.empty()) path = path_from_variables(modules, variables, module);
    if (path.empty() && callers.empty()) path = types.of(module).name;
    // One such as `nn.Softmax(-1)(x)` is in no model. Its caller is the place to look at.
    if (!path.empty()) callers.push_back({std::move(path), module});
  }
  return {callers.back().value, callers.back().name};
}

}  // namespace pyext::torch

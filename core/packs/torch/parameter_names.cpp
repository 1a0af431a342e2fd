#include "packs/torch/parameter_names.h"

#include <algorithm>

#include "inspect/cpython/interpreters.h"
#include "inspect/values/object_walker.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

void add_all_frames(const cpython::Python& python, ObjectWalker& walker) {
  cpython::FrameReader reader(python);
  for (const cpython::Interpreter& interpreter : cpython::read_runtime(python).interpreters) {
    for (const cpython::ThreadInfo& thread : interpreter.threads) {
      for (const cpython::Frame& frame : reader.read(thread.address).frames) {
        walker.add_locals(frame);
        if (!contains(frame.code->file, "/lib/python3")) walker.add_globals(frame);
      }
    }
  }
}

}  // namespace

std::unordered_map<Address, std::string> find_parameter_names(Values& values, Modules& modules,
                                                              Tensors& tensors) {
  const cpython::Python& python = values.types().python();
  struct Model {
    std::string path;
    std::vector<cpython::Types::Attribute> parameters;
  };
  std::vector<Model> models;
  // A live process waits for this, so it stays near the variables.
  ObjectWalker walker(values, {20'000, 256, 5},
                      [&](cpython::Object object, const std::string& path) {
                        if (!modules.is_module(object))
                          return !Tensors::is_tensor(values.types().of(object));
                        models.push_back({path, modules.parameters(object)});
                        return false;
                      });
  add_all_frames(python, walker);
  walker.walk();

  // The largest module that holds a parameter is the model, and the others are its parts.
  std::ranges::stable_sort(models, std::greater(),
                           [](const Model& m) { return m.parameters.size(); });
  std::unordered_map<Address, std::pair<const Model*, std::string>> found;
  std::unordered_map<std::string, size_t> uses;
  for (const Model& model : models) {
    for (const auto& [name, parameter] : model.parameters) {
      try {
        if (!Tensors::is_tensor(values.types().of(parameter))) continue;  // bias=False
        if (found.try_emplace(tensors.impl_of(parameter), &model, name).second) ++uses[name];
      } catch (const ReadError& error) {
        log::failure("read a parameter", error);
      }
    }
  }
  // Two models can use the same names. Their variables tell them apart.
  std::unordered_map<Address, std::string> names;
  for (const auto& [impl, where] : found) {
    names[impl] = uses[where.second] > 1 ? where.first->path + "." + where.second : where.second;
  }
  return names;
}

}  // namespace pyext::torch

#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/sparse_table.h"
#include "inspect/cpython/types.h"
#include "inspect/values/value_reader.h"

// torch.nn.Module, which keeps its parameters, buffers and submodules in dicts of their own.
namespace pyext::torch {

class Modules final : public Members {
 public:
  explicit Modules(cpython::Types& types) : types_(types) {}

  bool is_module(cpython::Object object);

  // Its public attributes, parameters, buffers and submodules, without torch's bookkeeping.
  cpython::Types::Attributes attributes(cpython::Object module, size_t limit) override;

  // A parameter, buffer or submodule; null if there is none.
  cpython::Object member(cpython::Object module, std::string_view name) override;
  uint64_t child_count(cpython::Object module) override;
  std::optional<uint64_t> length(cpython::Object module) override;
  // The submodule at a position; null if there is none.
  cpython::Object child(cpython::Object module, size_t position) override;

  // For each frame, innermost first, the path of its first argument in the model that the frames
  // further out are running: "encoder.layers.3". Empty for the model itself, and for other frames.
  std::vector<std::string> paths(const std::vector<cpython::Frame>& frames);

  // The path from `ancestor` to `module`; nothing if none was found.
  std::optional<std::string> path_between(cpython::Object ancestor, cpython::Object module);
  // The path of a module below the nearest of its callers, which come outermost first, each with
  // its own path. Empty if it is below none.
  std::string path_from_callers(const std::vector<cpython::Types::Attribute>& callers,
                                cpython::Object module);

  // The parameters of a module and of those below it, named as named_parameters() does.
  std::vector<cpython::Types::Attribute> parameters(cpython::Object root);

 private:
  // A breadth-first search through the modules below one, which goes only as far as it has to.
  struct Search {
    struct Place {
      cpython::Object parent;
      cpython::Object name;
    };
    std::unordered_map<Address, Place> places;
    std::deque<cpython::Object> waiting;
    size_t opened = 0;
  };

  // One of the dicts of members; null if the module does not have it.
  cpython::Object member_dict(cpython::Object module, std::string_view dict);
  cpython::Items members(cpython::Object module, std::string_view dict, size_t limit);

  cpython::Types& types_;
  std::unordered_map<Address, bool> module_types_;
  std::unordered_map<Address, Search> searches_;  // by the module that each starts from
};

}  // namespace pyext::torch

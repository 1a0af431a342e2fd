#pragma once

#include <map>
#include <string>

#include "inspect/nans/graph.h"

namespace pyext::nans {

// Gives each array a path that print-tensor takes. A part of a model is named from that model,
// whichever way the walk has found it.
class Namer {
 public:
  Namer(Values& values, Guides& guides, Scopes& scopes, const Walk& walk, const Models& models)
      : values_(values), guides_(guides), scopes_(scopes), walk_(walk), models_(models) {}

  Item item_of(const Arrays& arrays, const std::vector<Vertex>& vertices, size_t array);
  const std::string& model_at(size_t place);
  // Whether the way to a place takes a private attribute.
  bool is_private(size_t place) const;

 private:
  struct Way {
    std::string path;
    std::string pattern;  // the path without its positions, keys and layers
    const Scope* scope = nullptr;
    bool starts_near = false;  // with a name of the selected frame
  };
  enum class Through : uint8_t { kModels, kWalk };

  Way way_to(size_t place, Scopes::Reach reach, Through through);
  Way way_to(const Models::Part& part, Scopes::Reach reach);
  Way way_to(const Arrays& arrays, const Array& array);
  std::string key_of(const Way& dict, cpython::Object key);
  std::string address_of(const Array& array);
  bool leads_to(const std::string& path, const tensor::View& view);

  Values& values_;
  Guides& guides_;
  Scopes& scopes_;
  const Walk& walk_;
  const Models& models_;
  std::map<size_t, std::string> model_paths_;
  std::map<std::pair<Role, std::string>, size_t> groups_;
};

}  // namespace pyext::nans

#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/nans/report.h"
#include "inspect/nans/walk.h"

namespace pyext::nans {

// The models among the modules that a walk has reached, and each part's place in its model.
class Models {
 public:
  struct Part {
    cpython::Object object;
    Role role = Role::kModule;
    size_t model = 0;      // the walk's place of the outermost module
    size_t owner = kNone;  // the part that holds it; none if the model itself does
    std::string name;
    bool is_shared = false;  // another module holds it too
    bool owner_has_modules = false;
  };

  explicit Models(const Walk& walk);

  // Each model's are together, and in the model's own order.
  const std::vector<Part>& parts() const { return parts_; }
  // Null for a model itself, and for an object outside all models.
  const Part* part_of(cpython::Object object) const;
  // The steps from its model to a part: ".layers", ".7" and ".weight".
  std::vector<std::string> steps_to(const Part& part) const;
  Layer layer_of(const Part& part) const;

 private:
  const Walk::Module* module_of(cpython::Object object) const;
  const Walk::Module& without_wrappers(const Walk& walk, const Walk::Module& outermost) const;
  size_t size_of(const Walk::Module& model) const;
  void add_model(const Walk::Module& model);

  std::unordered_map<Address, const Walk::Module*> modules_;
  std::vector<Part> parts_;
  std::unordered_map<Address, size_t> positions_;  // in parts_; none for a model
};

// ".name", or "['a name']".
std::string step_to_part(const std::string& name);
// The number in a step such as ".7".
std::optional<uint64_t> number_in_step(std::string_view step);

}  // namespace pyext::nans

#pragma once

#include <array>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/nans/guides.h"
#include "inspect/values/scopes.h"
#include "inspect/values/table.h"

namespace pyext::nans {

inline constexpr size_t kNone = SIZE_MAX;

// An object, and the last step of the way to it.
struct Place {
  enum class Step : uint8_t {
    kVariable,
    kAttribute,
    kIndex,
    kKey,
    kCell,     // of a function's closure
    kColumn,   // of the table that is this place's object
    kAddress,  // no expression leads to it, as to a member of a set
  };

  cpython::Object object;
  Step step = Step::kAddress;
  std::string name;  // of the variable or the attribute, or the whole step to a column
  size_t index = 0;
  cpython::Object key;
  size_t parent = kNone;
  const Scope* scope = nullptr;  // of the variable that the way starts from
  uint8_t depth = 0;
  uint8_t tier = 0;
};

// Visits the objects that the variables of all frames lead to. It finds the way that a user would
// write: it starts from the user's own frames, and takes the shortest way without a detour.
class Walk {
 public:
  struct Module {
    size_t place;
    std::vector<ModulePart> parts;
  };
  struct Reached {
    size_t place;
    ArrayHandle handle;
    tensor::View view;
  };

  Walk(Values& values, Guides& guides) : values_(values), guides_(guides) {}

  void add_variables(const std::vector<Scope>& scopes);
  // An object that native code holds.
  void add_object(cpython::Object object);
  // Goes on until all that was added has been visited.
  void run();

  const Place& place(size_t position) const { return places_[position]; }
  const std::deque<Module>& modules() const { return modules_; }
  // The parameter that an array stands for; null if there is none.
  cpython::Object parameter_behind(ArrayHandle array) const;
  // Those that were reached since the last call.
  std::vector<Reached> take_arrays() { return std::exchange(arrays_, {}); }
  // The numbers that are not finite, once for each place that holds one.
  const std::vector<Reached>& bad_numbers() const { return bad_numbers_; }
  uint64_t number_count() const { return number_count_; }
  // A sentence for each kind of thing that was left out.
  std::vector<std::string> gaps() const;

 private:
  // Each is walked to its end before the next begins.
  enum Tier : uint8_t { kOwn, kLibraryFrames, kDetours, kConstants, kTierCount };
  enum class Shape : uint8_t { kLeaf, kNumber, kClass, kFunction, kGenerator, kOther };

  Shape shape_of(cpython::Object object);
  void add(Place place);
  void add_number(Place place);
  void add_child(size_t parent, Place child, Tier at_least = kOwn);
  void read_variables(const Scope& scope, bool of_globals, std::vector<Place>& found);
  void visit(size_t at);
  void visit_class(size_t at);
  void visit_function(size_t at);
  void visit_hidden(size_t at, const cpython::Type& type);
  void visit_generator(size_t at);
  void visit_table(size_t at, Table& table);
  void visit_instance(size_t at);

  Values& values_;
  Guides& guides_;
  std::deque<Place> places_;
  std::array<std::deque<size_t>, kTierCount> waiting_;
  std::unordered_map<Address, uint8_t> tiers_;  // the lowest in which each object was added
  std::unordered_map<Address, Shape> shapes_;   // by type
  std::set<Address> globals_;
  std::deque<Module> modules_;
  std::unordered_map<Address, cpython::Object> stand_ins_;
  std::vector<Reached> arrays_;
  std::vector<Reached> bad_numbers_;
  uint64_t number_count_ = 0;
  uint64_t damaged_ = 0;
  uint64_t too_long_ = 0;
  uint64_t too_deep_ = 0;
  bool has_too_many_ = false;
  bool has_too_many_numbers_ = false;
};

}  // namespace pyext::nans

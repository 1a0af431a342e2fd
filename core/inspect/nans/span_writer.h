#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "inspect/nans/namer.h"
#include "inspect/nans/origins.h"

namespace pyext::nans {

// Turns origins into the spans of a report, with a name for each array that is evidence.
class SpanWriter {
 public:
  SpanWriter(const std::vector<Vertex>& vertices, const Arrays& arrays, const Walk& walk,
             Namer& namer);

  void write(const std::vector<Origin>& origins, Report& report);

 private:
  using Contents = std::pair<Address, uint64_t>;  // an array's memory, and its count of NaN

  Contents contents_of(size_t array) const;
  size_t as_variable(size_t array) const;
  bool is_input(const Vertex& vertex, size_t saved) const;
  std::vector<Item> items_of(const std::vector<size_t>& arrays);
  void add_evidence(const Origin& origin, Span& span);

  const std::vector<Vertex>& vertices_;
  const Arrays& arrays_;
  const Walk& walk_;
  Namer& namer_;
  std::map<Contents, size_t> named_;  // of the arrays with NaN, those that the walk has reached
  std::set<Contents> results_;        // and those that an operator has put out
};

}  // namespace pyext::nans

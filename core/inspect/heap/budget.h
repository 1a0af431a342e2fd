#pragma once

#include <chrono>

#include "inspect/heap/graph.h"

namespace pyext::heap {

// Says when the walk must end, so that the whole survey stays within its time and memory.
class Budget {
 public:
  explicit Budget(const SurveyOptions& options) : options_(options) {}

  // A power of two.
  static size_t cached_pages(const SurveyOptions& options);

  // A heap that has grown for long is in no good order, and its pages are read many times. That is
  // worth a cache of 128 MB, for as long as the walk lasts.
  void fit_cache(Graph& graph) const;

  bool is_limited() const { return options_.time || options_.memory; }
  // So that one long list leaves room for the other variables.
  uint64_t edges_of_a_node() const {
    return options_.memory ? *options_.memory / 2048 : UINT64_MAX;
  }
  // `other_bytes` is what the walk keeps beside the graph.
  Survey::Cut check(Graph& graph, uint64_t other_bytes) const;

 private:
  const SurveyOptions& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace pyext::heap

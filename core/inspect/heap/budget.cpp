#include "inspect/heap/budget.h"

#include <bit>

namespace pyext::heap {

size_t Budget::cached_pages(const SurveyOptions& options) {
  constexpr uint64_t kUsual = 1024;
  if (!options.memory) return kUsual;
  return std::bit_floor(
      std::clamp<uint64_t>(*options.memory / 8 / WordCache::kPageSize, 16, kUsual));
}

void Budget::fit_cache(Graph& graph) const {
  constexpr size_t kLargest = 32'768;
  WordCache& words = graph.reader.words();
  if (!options_.memory && words.size() < kLargest &&
      kLargest * WordCache::kPageSize < options_.room / 3 &&
      words.pages_read() > (2 * graph.addresses.page_count()) + 8192)
    words.resize(kLargest);
}

Survey::Cut Budget::check(Graph& graph, uint64_t other_bytes) const {
  // The rest of the time is for the search for holders.
  if (options_.time && std::chrono::steady_clock::now() - start_ > *options_.time * 3 / 4)
    return Survey::Cut::kTime;
  // The packs read through this cache, which would grow to 16 MB.
  if (options_.memory) graph.reader.values().memory().forget();
  constexpr uint64_t kBytesOfAShape = 1024;
  constexpr uint64_t kLaterBytesOfANode = 24;
  // A vector that grows has two copies for a moment.
  const uint64_t growing = (graph.nouns.size() * 16) + graph.reader.own_bytes() + other_bytes;
  const uint64_t bytes = (growing * 3 / 2) + graph.addresses.own_bytes() +
                         (graph.addresses.size() * sizeof(Node)) +
                         (graph.edges.size() * sizeof(Edge)) +
                         (graph.size() * (sizeof(Graph::Record) + kLaterBytesOfANode)) +
                         (graph.reader.shapes().size() * kBytesOfAShape);
  // The two caches and the roots take the rest.
  return bytes > options_.memory.value_or(options_.room) / 3 * 2 ? Survey::Cut::kMemory
                                                                 : Survey::Cut::kNone;
}

}  // namespace pyext::heap

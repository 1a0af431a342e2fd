#include "inspect/nans/span_writer.h"

#include <algorithm>
#include <set>

#include "inspect/nans/locator.h"

namespace pyext::nans {
namespace {

constexpr size_t kMostSpans = 3;
constexpr size_t kMostWitnesses = 4;  // of each kind, in one span

// The graph of each step of a loop shows the same place.
bool is_same_place(const Span& a, const Span& b) {
  return a.pass == b.pass && a.first == b.first && a.last == b.last &&
         std::ranges::equal(a.operators, b.operators, {}, &Span::Operator::name,
                            &Span::Operator::name);
}

}  // namespace

SpanWriter::SpanWriter(const std::vector<Vertex>& vertices, const Arrays& arrays, const Walk& walk,
                       Namer& namer)
    : vertices_(vertices), arrays_(arrays), walk_(walk), namer_(namer) {
  for (size_t at = 0; at < arrays.size(); ++at) {
    if (arrays[at].state != State::kNan) continue;
    if (arrays[at].place != kNone) named_.try_emplace(contents_of(at), at);
    if (arrays[at].view.node) results_.insert(contents_of(at));
  }
}

SpanWriter::Contents SpanWriter::contents_of(size_t array) const {
  return {arrays_[array].view.data, arrays_[array].nan.count};
}

// An operator often saves a view of its input, and the input's own name says more.
size_t SpanWriter::as_variable(size_t array) const {
  const auto found = named_.find(contents_of(array));
  return arrays_[array].place == kNone && found != named_.end() ? found->second : array;
}

// No variable leads to an intermediate, unless the operator has also returned it.
bool SpanWriter::is_input(const Vertex& vertex, size_t saved) const {
  const size_t place = arrays_[as_variable(saved)].place;
  return vertex.has_outside_inputs && place != kNone && walk_.place(place).scope &&
         !results_.contains(contents_of(saved));
}

std::vector<Item> SpanWriter::items_of(const std::vector<size_t>& arrays) {
  std::vector<Item> items;
  std::set<size_t> seen;
  for (const size_t array : arrays) {
    if (items.size() < kMostWitnesses && seen.insert(array).second)
      items.push_back(namer_.item_of(arrays_, vertices_, array));
  }
  return items;
}

void SpanWriter::add_evidence(const Origin& origin, Span& span) {
  std::vector<size_t> sources = origin.sources;
  std::vector<size_t> saved_nans;
  if (origin.pass == Span::Pass::kForward) {
    for (const size_t at : origin.vertices) {
      for (const size_t saved : vertices_[at].saved_nans)
        (is_input(vertices_[at], saved) ? sources : saved_nans).push_back(saved);
    }
  }
  for (size_t& source : sources) source = as_variable(source);
  span.sources = items_of(sources);
  span.saved_nans = items_of(saved_nans);
  span.finite = items_of(origin.finite);
  span.losses = items_of(origin.losses);
  span.first_nan = namer_.item_of(arrays_, vertices_, origin.first_nan);
}

void SpanWriter::write(const std::vector<Origin>& origins, Report& report) {
  const Locator locator(vertices_);
  std::map<size_t, size_t> first_spans;  // of each family
  bool has_more = false;
  for (const Origin& origin : origins) {
    Span span = locator.span_of(origin);
    if (std::ranges::any_of(report.spans,
                            [&](const Span& each) { return is_same_place(each, span); }))
      continue;
    if (const auto first = first_spans.find(origin.family); first != first_spans.end())
      report.spans[first->second].is_conditional = span.is_conditional = span.is_alternative = true;
    if (report.spans.size() == kMostSpans) {
      has_more = true;
      continue;
    }
    add_evidence(origin, span);
    if (origin.family != kNone) first_spans.try_emplace(origin.family, report.spans.size());
    report.spans.push_back(std::move(span));
  }
  if (has_more) report.gaps.emplace_back("NaN was born in more places than are shown.");
}

}  // namespace pyext::nans

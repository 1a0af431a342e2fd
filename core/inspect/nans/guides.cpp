#include "inspect/nans/guides.h"

#include <algorithm>

#include "inspect/values/array_objects.h"

namespace pyext::nans {

Guides::Guides(Values& values) : values_(values) {
  for (ValueReader* reader : values.readers()) {
    if (Guide* guide = reader->nan_guide()) guides_.push_back(guide);
  }
}

template <class Ask>
auto Guides::first(const Ask& ask) -> decltype(ask(*this)) {
  for (Guide* guide : guides_) {
    if (auto answer = ask(*guide)) return answer;
  }
  return {};
}

std::optional<tensor::View> Guides::elements_in(const ValueContent& value) {
  if (const auto* view = std::get_if<tensor::View>(&value)) return *view;
  const auto* object = std::get_if<cpython::Object>(&value);
  if (!object) return std::nullopt;
  const cpython::Type& type = values_.types().of(*object);
  if (auto dtype = number_type(type)) {
    return tensor::View{.kind = type.name,
                        .dtype = std::move(*dtype),
                        .device = "",
                        .data = *object + values_.types().python().layout.object.header_size};
  }
  if (auto view = first([&](Guide& guide) { return guide.elements_of(*object, type); }))
    return view;
  return values_.view_of(*object);
}

tensor::View Guides::elements_in(ArrayHandle array) {
  tensor::View view = values_.read_array(array);
  const cpython::Object wrapper =
      view.has_values() ? cpython::Object() : object_of_array(values_, array);
  return wrapper ? elements_in(wrapper).value_or(view) : view;
}

std::optional<tensor::DType> Guides::number_type(const cpython::Type& type) {
  if (type.derives_from("float")) return tensor::DType::named("float64");
  if (type.derives_from("complex")) return tensor::DType::named("complex128");
  return first([&](Guide& guide) { return guide.number_type(type); });
}

ArrayHandle Guides::handle_of(cpython::Object object, const cpython::Type& type) {
  return first([&](Guide& guide) { return guide.handle_of(object, type); });
}

std::optional<std::vector<ModulePart>> Guides::parts_of(cpython::Object object) {
  return first([&](Guide& guide) { return guide.parts_of(object); });
}

std::optional<StandIn> Guides::stand_in_of(cpython::Object object, const cpython::Type& type) {
  return first([&](Guide& guide) { return guide.stand_in_of(object, type); });
}

std::optional<Output> Guides::output_in(ArrayHandle array) {
  return first([&](Guide& guide) { return guide.output_in(array); });
}

bool Guides::was_written(ArrayHandle array) {
  return first([&](Guide& guide) { return guide.was_written(array); });
}

std::optional<Node> Guides::node_at(Address address) {
  return first([&](Guide& guide) { return guide.node_at(address); });
}

RunningPasses Guides::running_passes(Stop& stop) {
  RunningPasses all;
  for (Guide* guide : guides_) {
    RunningPasses passes = guide->running_passes(stop);
    std::ranges::copy(passes.roots, std::back_inserter(all.roots));
    all.pending.merge(passes.pending);
    std::ranges::move(passes.gaps, std::back_inserter(all.gaps));
  }
  return all;
}

}  // namespace pyext::nans

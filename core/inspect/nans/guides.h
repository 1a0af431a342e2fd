#pragma once

#include <optional>
#include <vector>

#include "inspect/nans/guide.h"
#include "inspect/values/value_content.h"
#include "inspect/values/values.h"

namespace pyext::nans {

// The guides of all packs as one, which also knows Python's own numbers and plain arrays.
class Guides final : public Guide {
 public:
  explicit Guides(Values& values);

  // What print-tensor shows of a value. Nothing if it is no array and no floating-point number.
  std::optional<tensor::View> elements_in(const ValueContent& value);
  // Throws ReadError if no such array is there.
  tensor::View elements_in(ArrayHandle array);

  std::optional<tensor::DType> number_type(const cpython::Type& type) override;
  ArrayHandle handle_of(cpython::Object object, const cpython::Type& type) override;
  std::optional<std::vector<ModulePart>> parts_of(cpython::Object object) override;
  std::optional<StandIn> stand_in_of(cpython::Object object, const cpython::Type& type) override;
  std::optional<Output> output_in(ArrayHandle array) override;
  bool was_written(ArrayHandle array) override;
  std::optional<Node> node_at(Address address) override;
  RunningPasses running_passes(Stop& stop) override;

 private:
  // The first answer that is not empty.
  template <class Ask>
  auto first(const Ask& ask) -> decltype(ask(*this));

  Values& values_;
  std::vector<Guide*> guides_;
};

}  // namespace pyext::nans

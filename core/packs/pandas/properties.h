#pragma once

#include "inspect/tensor/properties.h"

namespace pyext::pandas {

// What a whole number in a subscript means.
enum class Labels : uint8_t {
  kNone,       // a position, as in an Index or an extension array
  kPositions,  // a label of a Series, whose labels count from 0
  kOthers,     // a label of any other Series
};

// The attributes and subscripts of a Series, an Index or an extension array.
class ColumnProperties final : public tensor::Properties {
 public:
  explicit ColumnProperties(Labels labels, tensor::ElementText text = {})
      : Properties(std::move(text)), labels_(labels) {}

  std::optional<tensor::Property> read(const tensor::View& view, std::string_view name,
                                       std::string_view argument) const override;
  bool is_written_in_python() const override { return true; }
  std::optional<tensor::View> array_attribute(const tensor::View& view,
                                              std::string_view name) const override;
  tensor::View subscript(const tensor::View& view, std::string_view text) const override;
  std::string_view position_attribute() const override {
    return labels_ == Labels::kNone ? "" : "iloc";
  }
  tensor::View by_position(const tensor::View& view, std::string_view text) const override;
  std::string_view masked_text() const override { return "<NA>"; }

 private:
  Labels labels_;
};

const tensor::Properties& properties_of_numbers(Labels labels);

}  // namespace pyext::pandas

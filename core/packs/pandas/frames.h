#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/values/table.h"
#include "packs/pandas/columns.h"

namespace pyext::pandas {

// Reads DataFrames, for one stop.
class Frames final : public Table {
 public:
  Frames(Values& values, Internals& internals, Columns& columns)
      : values_(values), internals_(internals), columns_(columns) {}

  // "<DataFrame [2, 2] columns=['age', 'name']>".
  std::string summary(cpython::Object frame);

  cpython::Object member(cpython::Object frame, std::string_view name) override;
  uint64_t row_count(cpython::Object frame) override;
  uint64_t column_count(cpython::Object frame) override;
  std::vector<Column> columns(cpython::Object frame, uint64_t first, size_t count) override;
  tensor::View by_label(cpython::Object frame, std::string_view subscript) override;
  std::optional<tensor::View> by_name(cpython::Object frame, std::string_view name) override;
  std::string_view position_attribute() const override { return "iloc"; }
  tensor::View by_position(cpython::Object frame, std::string_view subscript) override;

 private:
  struct Place {
    cpython::Object values;  // of its block
    uint64_t row = 0;        // within those, if they have two dimensions
  };
  // All columns of a frame, in order.
  struct Directory {
    cpython::Object rows;
    std::vector<std::string> labels;
    bool has_keys = true;  // false for intervals, whose texts only look like literals
    std::vector<Place> places;
    std::multimap<std::string, uint64_t, std::less<>> positions;  // by normalised label
  };

  Storage storage(cpython::Object frame);
  const Directory& directory(cpython::Object frame);
  std::vector<uint64_t> positions_in(const Block& block, uint64_t columns);
  tensor::View column(const Directory& directory, uint64_t position);

  Values& values_;
  Internals& internals_;
  Columns& columns_;
  std::map<Address, Directory> directories_;
};

}  // namespace pyext::pandas

#pragma once

#include <deque>
#include <string>
#include <vector>

#include "inspect/tensor/properties.h"
#include "inspect/values/table.h"

namespace pyext::pyarrow {

// Reads pyarrow's tables and their columns, for one stop. All methods throw ReadError.
class Tables final : public Table {
 public:
  explicit Tables(Values& values) : values_(values) {}

  // "<pyarrow.Table [2, 1] columns=['x']>".
  std::string summary(cpython::Object table);
  // Of an arrow::ChunkedArray.
  tensor::View read_column(Address chunked_array);

  cpython::Object member(cpython::Object, std::string_view) override { return {}; }
  uint64_t row_count(cpython::Object table) override;
  uint64_t column_count(cpython::Object table) override;
  std::vector<Column> columns(cpython::Object table, uint64_t first, size_t count) override;
  tensor::View by_label(cpython::Object table, std::string_view subscript) override;
  std::optional<tensor::View> by_name(cpython::Object, std::string_view) override { return {}; }
  std::string_view position_attribute() const override { return "columns"; }
  tensor::View by_position(cpython::Object table, std::string_view subscript) override;

 private:
  // At most `limit`.
  std::vector<std::string> names(cpython::Object table, size_t limit);
  std::vector<Address> arrays(cpython::Object table);

  Values& values_;
  std::deque<tensor::Properties> properties_;
};

}  // namespace pyext::pyarrow

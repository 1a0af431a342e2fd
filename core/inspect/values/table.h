#pragma once

// A table of a data library. Its columns are arrays that need be no Python objects, so a walk
// through attributes does not meet them:
//
//   if (Table* table = table_of(values, object)) {
//     for (const Table::Column& column : table->columns(object, 0, limit))
//       check(path + column.step, column.view);
//   }

#include <string>
#include <string_view>
#include <vector>

#include "inspect/values/values.h"

namespace pyext {

// What ValueReader::members_of() gives for a table. All methods throw ReadError if it is damaged.
class Table : public Members {
 public:
  struct Column {
    std::string step;  // as follow() takes it, such as "['age']"
    tensor::View view;
  };

  virtual uint64_t row_count(cpython::Object table) = 0;
  virtual uint64_t column_count(cpython::Object table) = 0;
  // At most `count`, from the one at position `first` on.
  virtual std::vector<Column> columns(cpython::Object table, uint64_t first, size_t count) = 0;

  // For `table[subscript]`. Throws an Error that says why there is no such column.
  virtual tensor::View by_label(cpython::Object table, std::string_view subscript) = 0;
  // For `table.name`. Nothing unless one column has that name.
  virtual std::optional<tensor::View> by_name(cpython::Object table, std::string_view name) = 0;
  // The attribute whose subscripts are positions, and the array for such a subscript.
  virtual std::string_view position_attribute() const = 0;
  virtual tensor::View by_position(cpython::Object table, std::string_view subscript) = 0;

  cpython::Types::Attributes attributes(cpython::Object, size_t) override { return {}; }
  cpython::Object child(cpython::Object, size_t) override { return {}; }
  uint64_t child_count(cpython::Object) override { return 0; }
  std::optional<uint64_t> length(cpython::Object table) override { return row_count(table); }
};

// Null for any other object.
inline Table* table_of(Values& values, cpython::Object object) {
  return dynamic_cast<Table*>(values.members_of(object));
}

}  // namespace pyext

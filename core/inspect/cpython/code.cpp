#include "inspect/cpython/code.h"

#include "inspect/cpython/objects.h"

namespace pyext::cpython {

Code read_code_object(const Python& python, Object code) {
  constexpr size_t kLargestLineTable = size_t{16} << 20;
  if (type_name_of(python, code) != "code") throw ReadError(code, "not a code object");
  const auto& layout = python.layout.code;
  const auto text = [&](Layout::ObjectField<Object> field) {
    return read_str(python, python.read(code, field));
  };
  return {text(layout.qualified_name ? layout.qualified_name : layout.name), text(layout.file),
          python.read(code, layout.first_line),
          read_bytes(python, python.read(code, layout.line_table), kLargestLineTable), code};
}

}  // namespace pyext::cpython

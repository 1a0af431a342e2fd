// pyarrow's tables and their columns.

#include "packs/pack.h"

#include "packs/pyarrow/column.h"
#include "packs/pyarrow/holdings.h"
#include "packs/pyarrow/tables.h"

namespace pyext::pyarrow {
namespace {

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values)
      : values_(values), tables_(values), holdings_(read_holdings(values)) {}

  std::optional<tensor::View> view_of(cpython::Object object, const cpython::Type& type) override {
    if (!type.derives_from("pyarrow.lib.ChunkedArray")) return std::nullopt;
    return tables_.read_column(native_object(values_.types().python(), object));
  }

  std::optional<std::string> text_of(cpython::Object object, const cpython::Type&) override {
    return members_of(object) ? std::optional(tables_.summary(object)) : std::nullopt;
  }

  Members* members_of(cpython::Object object) override {
    return values_.types().of(object).derives_from("pyarrow.lib.Table") ? &tables_ : nullptr;
  }

  heap::HoldingsReader* holdings_reader() override { return holdings_.get(); }

 private:
  Values& values_;
  Tables tables_;
  std::unique_ptr<heap::HoldingsReader> holdings_;
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.make_reader = new_reader<Reader>;
  return pack;
}

}  // namespace pyext::pyarrow

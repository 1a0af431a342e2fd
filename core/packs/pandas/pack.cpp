// pandas 2 and 3: frames, series, indexes, extension arrays and missing values.

#include "packs/pack.h"

#include "inspect/cpython/objects.h"
#include "inspect/values/inner_repr.h"
#include "packs/pandas/frames.h"
#include "packs/pandas/holdings.h"
#include "packs/pandas/scalars.h"
#include "support/text.h"

namespace pyext::pandas {
namespace {

using cpython::Object;

// What needs Python.
struct Readers {
  explicit Readers(Values& values)
      : internals(values.types()), columns(values, internals), frames(values, internals, columns) {}

  Internals internals;
  Columns columns;
  Frames frames;
};

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  std::optional<tensor::View> view_of(Object object, const cpython::Type& type) override {
    const Class kind = readers().internals.class_of(object);
    if (kind == Class::kSeries) return series(object);
    if (kind == Class::kOther || kind == Class::kFrame || kind == Class::kOtherArray)
      return std::nullopt;
    return readers().columns.without_labels(readers().columns.read(object), type.name);
  }

  std::optional<std::string> text_of(Object object, const cpython::Type& type) override {
    if (members_of(object)) return readers().frames.summary(object);
    return scalar_text(values_.types(), object, type);
  }

  Members* members_of(Object object) override {
    Internals& internals = readers().internals;
    const bool is_frame = internals.class_of(object) == Class::kFrame;
    return is_frame && internals.storage_of(object) ? &readers().frames : nullptr;
  }

  heap::HoldingsReader* holdings_reader() override { return &holdings_; }

 private:
  Readers& readers() { return readers_ ? *readers_ : readers_.emplace(values_); }

  std::optional<tensor::View> series(Object object) {
    cpython::Types& types = values_.types();
    auto& [internals, columns, frames] = readers();
    const auto storage = internals.storage_of(object);
    if (!storage) return std::nullopt;
    const auto blocks = cpython::sequence_items(types.python(), storage->blocks, 1);
    if (blocks.empty()) throw ReadError(object, "a Series with no data");
    const Object name = types.own_attribute(object, "_name");
    const bool is_named = name && types.of(name).name != "NoneType";
    return columns.as_series(columns.read(internals.read_block(blocks[0]).values), storage->axes[0],
                             is_named ? inner_repr(values_, name) : "");
  }

  Values& values_;
  std::optional<Readers> readers_;
  FrameHoldings holdings_;
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.make_reader = new_reader<Reader>;
  return pack;
}

}  // namespace pyext::pandas

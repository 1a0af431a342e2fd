// The binding library cffi.

#include "packs/pack.h"

#include "inspect/cpython/objects.h"
#include "packs/cffi/objects.h"
#include "packs/cffi/steps.h"
#include "packs/ctypes/callbacks.h"

namespace pyext::cffi {
namespace {

using cpython::Object;

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  std::optional<AddressRange> buffer_of(Object object, const cpython::Type& type) override {
    if (!is_c_data(type)) return std::nullopt;
    const cpython::Python& python = values_.types().python();
    const auto data = cpython::read_body<CData>(python, object);
    const auto c_type = cpython::read_body<CType>(python, data.type);
    if ((c_type.flags & kArrayFlag) == 0) return std::nullopt;
    if (c_type.size >= 0)
      return AddressRange{data.data, data.data + static_cast<uint64_t>(c_type.size)};
    const auto item_size =
        static_cast<uint64_t>(cpython::read_body<CType>(python, c_type.item).size);
    return AddressRange{data.data, data.data + (data.length * item_size)};
  }

 private:
  Values& values_;
};

void explain_misuse(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  if (!stop.process().libraries().named(kModuleFile)) return;
  const auto incident = diagnose::find_incident(stop, stacks);
  if (incident && incident->is_bug())
    ctypes::explain_freed_callback(*incident, {"cffi", kModuleFile}, diagnosis.findings);
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.glue = {{"cffi", {}, {kModuleFile}}};
  pack.make_reader = new_reader<Reader>;
  pack.diagnose = explain_misuse;
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::cffi

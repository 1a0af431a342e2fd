// Python's ctypes, and libffi, through which it calls.

#include "packs/pack.h"

#include "inspect/cpython/objects.h"
#include "packs/ctypes/callbacks.h"
#include "packs/ctypes/dangling_pointer.h"
#include "packs/ctypes/steps.h"
#include "packs/ctypes/truncated_pointer.h"
#include "support/log.h"

namespace pyext::ctypes {
namespace {

using cpython::Object;

constexpr std::string_view kModuleFile = "_ctypes.";

// What follows the object header in a CDataObject and a CThunkObject, from Python 3.7 to 3.15.
struct DataObject {
  Address data;
  int needs_free;
  Object base;
  uint64_t size;
};
struct ThunkObject {
  int64_t argument_count;
  Address writable_closure;
  Address closure;
  // The ffi_cif, which describes the call to libffi, comes next.
};

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  std::optional<AddressRange> buffer_of(Object object, const cpython::Type& type) override {
    if (!type.derives_from("_ctypes.Array") && !type.derives_from("_ctypes.Structure"))
      return std::nullopt;
    const auto body = cpython::read_body<DataObject>(values_.types().python(), object);
    return AddressRange{body.data, body.data + body.size};
  }

 private:
  Values& values_;
};

// libffi has a pointer to the thunk, and one to the ffi_cif within it.
CallbackState thunk_state(cpython::Types& types, Address word) {
  const cpython::Python& python = types.python();
  for (const Address start :
       {word, word - python.layout.object.header_size - sizeof(ThunkObject)}) {
    const Object object(start);
    const auto type = python.memory.try_read<Object>(python.layout.object.type.in(object));
    if (!type || !python.memory.try_read<char>(*type)) continue;
    bool is_thunk = false;
    try {
      is_thunk = cpython::name_of_type(python, *type) == "_ctypes.CThunkObject";
      if (!is_thunk) continue;
      types.of(object);
      return CallbackState::kAlive;
    } catch (const ReadError& error) {
      log::trace("a word is no live callback: {}", error.what());
      if (is_thunk) return CallbackState::kFreed;
    }
  }
  return CallbackState::kUnknown;
}

void explain_misuse(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  const auto incident = diagnose::find_incident(stop, stacks);
  if (!incident || !incident->is_bug() || !incident->python() ||
      !stop.process().libraries().named(kModuleFile))
    return;
  if (Finding* no_gil = diagnose::find_kind(diagnosis.findings, "no_gil");
      no_gil && is_in_call(*incident))
    no_gil->remedy += " ctypes.CDLL releases the GIL for each call, and ctypes.PyDLL does not.";
  const CallbackLibrary library{"ctypes", kModuleFile, [&](Address word) {
                                  return thunk_state(stop.values().types(), word);
                                }};
  if (!explain_truncated_pointer(*incident, diagnosis.findings) &&
      !explain_dangling_pointer(*incident, diagnosis.findings))
    explain_freed_callback(*incident, library, diagnosis.findings);
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.glue = {{"ctypes", {}, {kModuleFile, "libffi.", "libffi-"}}};
  pack.make_reader = new_reader<Reader>;
  pack.diagnose = explain_misuse;
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::ctypes

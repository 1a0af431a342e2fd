// Extensions that Cython has compiled.

#include "packs/pack.h"

#include "control/call_resolver.h"
#include "inspect/cpython/dicts.h"
#include "packs/cython/language.h"
#include "packs/cython/lines.h"
#include "packs/cython/names.h"

namespace pyext::cython {
namespace {

// Cython's own type of function starts as a built-in function does.
bool resolve(control::CallResolver& resolver, const control::PythonCall& call) {
  if (std::ranges::none_of(call.type.native_bases, [](const std::string& name) {
        return name.ends_with("cython_function_or_method");
      }))
    return false;
  const cpython::Layout& layout = resolver.python().layout;
  const Address definition = resolver.python().read(call.callee, layout.builtin.definition);
  // A function of fused types only chooses among its variants.
  if (const cpython::Object variants =
          resolver.types().own_attribute(call.callee, "__signatures__");
      variants && resolver.types().of(variants).derives_from("dict")) {
    for (const cpython::Item& each : cpython::Dict::of(resolver.python(), variants).items(64))
      resolver.follow(each.value);
  } else {
    resolver.stop_at(resolver.word(definition + layout.builtin.function_offset));
  }
  return true;
}

}  // namespace

Pack make_pack() {
  Pack pack;
  // A name that still starts so after the renaming is one of Cython's own functions.
  pack.glue = {{"Cython", {"__Pyx_"}, {}}, {"Cython", {"__pyx_"}, {}, true}};
  pack.rename = rename_function;
  pack.relocate = find_original_line;
  pack.generated_names = {{"__pyx_v_", "__pyx_"}};
  pack.stepping = {.resolve = resolve, .translated_functions = {"__pyx_"}};
  pack.source_language = &language();
  return pack;
}

}  // namespace pyext::cython

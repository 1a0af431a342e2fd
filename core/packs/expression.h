#pragma once

#include <optional>
#include <string>

#include "inspect/values/path.h"
#include "packs/selected_frame.h"

namespace pyext {

struct PythonResult {
  ValueContent value;
  std::string_view scope;  // where its first name was found
};

// Nothing unless the expression is a number, in decimal or after 0x.
std::optional<Address> as_address(const std::string& expression);

// In the selected Python frame. Nothing if the first name is not known there.
std::optional<PythonResult> evaluate_python(Context& context, const SelectedFrame& selected,
                                            const std::string& expression,
                                            Overrides overrides = Overrides::kBypass);

// Whether an expression in C, C++ or a like language has an assignment, ++ or --.
bool assigns(std::string_view expression);

// In the debugger's selected frame. Throws the debugger's own Error, or one for a type that pyext
// does not print.
NativeValue evaluate_native(Context& context, const std::string& expression);

// A tensor or array by Python name, C++ expression or address, each perhaps with subscripts. Where
// both languages know the name, the frame that the debugger stands on decides.
tensor::View evaluate_tensor(Context& context, const std::string& expression);

// The same, but a number is refused: it never changes, and its memory soon goes to another.
tensor::View evaluate_mutable_tensor(Context& context, const std::string& expression);

// A C++ expression or an address, perhaps with subscripts. Nothing if the debugger has no value of
// a type that pyext reads for it, and then `why_not` says so.
std::optional<ValueContent> try_native(Context& context, const std::string& expression,
                                       std::string& why_not);

// As evaluate_tensor, for any value. Unless it `suits`, the Python frames further out are tried
// too; if none suits, this is the nearest.
ValueContent evaluate_far(Context& context, const std::string& expression,
                          const std::function<bool(const ValueContent&)>& suits);

}  // namespace pyext

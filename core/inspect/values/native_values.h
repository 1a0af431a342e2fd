#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "inspect/target/debugger.h"
#include "inspect/values/path.h"

// The C and C++ types that pyext prints in a debugger: PyObject*, and those of the packs' Printers.
namespace pyext {

// For a Printer. The start of a value's bytes.
template <class T>
T leading(Bytes bytes) {
  return Cursor(bytes, "the value").read<T>();
}

// The Printer::value of a type that starts with a PyObject*.
ValueContent python_object(Values& values, Bytes bytes);

// A Printer::value throws this for an optional that holds nothing.
class EmptyOptional : public Error {
 public:
  EmptyOptional() : Error(std::string(kEmptyOptionalText)) {}
};

// A Printer::value cuts a list of arrays at this length.
inline constexpr size_t kLongestArrayList = 100'000;

// NativeValue::printer is a position in this list.
std::vector<Printer> all_printers();
// Whether a debugger should offer to expand the values of this printer.
bool has_children(const Printer& printer);

struct Description {
  std::string summary;
  std::vector<std::pair<std::string, std::string>> children;
};

// What is wrong with the value takes the place of its summary. Nothing if pyext has nothing to say,
// as of a PyObject* in a process without Python.
std::optional<Description> describe(Values& values, const NativeValue& value,
                                    bool with_children = false);

// The tensor, the tensors or the Python object in it; nothing if it is of another type.
std::optional<ValueContent> as_value(Values& values, const NativeValue& value);

// Whichever is at an address: a Python object, or what a pack's AddressReader knows.
ValueContent value_at(Values& values, Address address);

}  // namespace pyext

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/types.h"
#include "inspect/stack/conventions.h"
#include "inspect/tensor/view.h"

namespace pyext {

namespace heap {
class HoldingsReader;
}  // namespace heap
namespace nans {
class Guide;
}  // namespace nans

// Reads objects that keep their members elsewhere than in their attributes, as a model does with
// its parameters and layers.
class Members {
 public:
  virtual ~Members() = default;

  // What to show as the object's attributes, in place of its real ones.
  virtual cpython::Types::Attributes attributes(cpython::Object object, size_t limit) = 0;
  // For `object.name` and `object["name"]`. Null if there is no such member.
  virtual cpython::Object member(cpython::Object object, std::string_view name) = 0;
  // For `object[position]`. Null if there is no such child.
  virtual cpython::Object child(cpython::Object object, size_t position) = 0;
  virtual uint64_t child_count(cpython::Object object) = 0;
  // For `len(object)`. Nothing if that is not known without running code.
  virtual std::optional<uint64_t> length(cpython::Object /*object*/) { return {}; }
};

// A pack's way to read its library's values. One is made for each stop, so it may remember what it
// has read. Each method is asked about all objects, and answers only for those that it knows. It
// throws ReadError for one that is damaged. Any error is shown in place of that object, or as a
// note.
class ValueReader {
 public:
  virtual ~ValueReader() = default;

  // The array that a Python object is. That gives it a summary, slices and print-tensor.
  virtual std::optional<tensor::View> view_of(cpython::Object, const cpython::Type&) { return {}; }
  virtual std::optional<tensor::View> read_array(ArrayHandle) { return {}; }
  // The memory that an object lends to native code, if the object is no array.
  virtual std::optional<AddressRange> buffer_of(cpython::Object, const cpython::Type&) {
    return {};
  }
  // The whole text of a Python object, in place of its attributes or of an array's summary.
  virtual std::optional<std::string> text_of(cpython::Object, const cpython::Type&) { return {}; }
  virtual Members* members_of(cpython::Object) { return nullptr; }
  // Whether the class defines __hash__ as id(self).
  virtual bool hashes_as_address(const cpython::Type&) { return false; }

  // For py-memory: see inspect/heap/holdings.h.
  virtual heap::HoldingsReader* holdings_reader() { return nullptr; }
  // For print-tensor --find-nan: see inspect/nans/guide.h.
  virtual nans::Guide* nan_guide() { return nullptr; }

  // The text of generated code that has this file name and is in no file; empty if it is not known.
  virtual std::string source_of(std::string_view /*file*/) { return ""; }

  // The rest are called only if the pack applies to the program.

  // An annotation for each Python frame of one stack, innermost first, or none at all. One with an
  // empty text is not shown.
  virtual std::vector<Annotation> frame_annotations(const std::vector<cpython::Frame>&) {
    return {};
  }
  // The stacks that no thread runs at this moment. The capture has all threads, and the reader may
  // annotate their frames and add notes.
  virtual std::vector<SuspendedFrames> suspended_stacks(Capture&) { return {}; }
  // Adds the inspectors and argument readers that need this process.
  virtual void annotate(Conventions&) {}
};

}  // namespace pyext

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/cpython/repr.h"
#include "inspect/cpython/variables.h"
#include "inspect/stack/conventions.h"
#include "inspect/values/knowledge.h"

namespace pyext {

inline constexpr size_t kListedLength = 200;  // characters of a value among others
inline constexpr size_t kSingleLength = 2000;

// Reads a process's data: Python's own objects, and through the packs' readers all others.
class Values : public std::enable_shared_from_this<Values> {
 public:
  // `python` is null in a program without Python.
  Values(Process& process, const cpython::Python* python);
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  Process& process() { return process_; }
  Memory& memory() { return process_.memory(); }
  bool has_python() const { return types_.has_value(); }
  // Throws an Error if there is no Python.
  cpython::Types& types();

  // For a pack's printers and commands: the ValueReader that it made.
  template <class Reader>
  Reader& reader() {
    for (const PackReader& each : readers_) {
      if (auto* found = dynamic_cast<Reader*>(each.reader.get())) return *found;
    }
    throw Error("a pack that pyext needs is not installed.");
  }

  // In the order of the registry.
  std::vector<ValueReader*> readers() {
    std::vector<ValueReader*> all;
    all.reserve(readers_.size());
    for (const PackReader& each : readers_) all.push_back(each.reader.get());
    return all;
  }

  std::string repr(cpython::Object object, size_t length);
  // Nothing if the object is no tensor or array. Throws ReadError if it is damaged.
  std::optional<tensor::View> view_of(cpython::Object object);
  // What a pack knows of an object's memory: see buffers.h. Throws ReadError.
  std::optional<AddressRange> pack_buffer_of(cpython::Object object);
  // Throws ReadError if no such array is there.
  tensor::View read_array(ArrayHandle array);
  // Null unless a pack knows of members that are not among the object's attributes.
  Members* members_of(cpython::Object object);
  bool hashes_as_address(const cpython::Type& type);
  // Those of an instance, or else those that its Members give.
  cpython::Types::Attributes attributes(cpython::Object object, size_t limit);

  // A frame that cannot be read has one variable, which says so.
  std::vector<ShownVariable> locals(const cpython::Frame& frame, size_t length);

  // Lines of code that is in no file, if the program keeps them: at most `count`, from the one at
  // position `first`.
  std::vector<std::string> kept_source(const cpython::Code& code, size_t first, size_t count);

  // Makes stacks show the packs' annotations and arguments, and with a `length` the variables of
  // Python frames. They use this object.
  void annotate(Conventions& conventions, std::optional<size_t> length);

 private:
  struct PackReader {
    const Knowledge* pack;
    std::unique_ptr<ValueReader> reader;
  };

  // The text of each object that has been shown. It is valid only while the target stands still.
  using ReprCache = std::unordered_map<Address, std::string>;

  std::vector<ShownVariable> locals(const cpython::Frame& frame, size_t length, ReprCache& cache);
  std::optional<std::string> own_text(cpython::Object object, const cpython::Type& type);

  Process& process_;
  std::optional<cpython::Types> types_;
  std::vector<PackReader> readers_;
  cpython::Presenters presenters_;
};

}  // namespace pyext

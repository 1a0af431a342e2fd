#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/heap/holdings.h"
#include "inspect/heap/word_cache.h"
#include "inspect/values/values.h"

namespace pyext::heap {

// How to read the objects of one type. Nodes that are no Python objects have shapes too.
struct Shape {
  // The built-in type that it is or derives from, if that needs code of its own.
  enum class Kind : uint8_t {
    kOther,
    kStr,
    kBytes,
    kInt,
    kNumber,
    kByteArray,
    kArray,
    kStringIo,
    kList,
    kTuple,
    kSet,
    kDeque,
    kSimpleQueue,
    kDict,
    kOrderedDict,
    kCell,
    kWeakReference,
    kModule,
    kType,
    kFrame,
    kGenerator,
    // These are no Python objects.
    kRunningFrame,
    kNative,
    kBlock,
    kNothing,
  };

  Kind kind = Kind::kNothing;
  uint32_t index = 0;
  const cpython::Type* type = nullptr;
  HoldingsReader* pack = nullptr;

  uint64_t basic_size = 0;
  uint64_t item_size = 0;
  uint64_t prefix_size = 0;  // of what comes before the object
  int64_t dict_offset = 0;
  Address shared_keys;
  bool is_heap_type = false;
  bool is_collected = false;
  bool has_managed_dict = false;
  bool has_inline_values = false;
  bool is_model = false;   // a pack gives it Members
  bool is_inside = false;  // as HoldingsReader::is_inside() says
  std::vector<cpython::Type::Member> members;
  // The words of a native structure, any of which may point to an object.
  std::vector<uint32_t> unknown_words;

  std::string_view category;  // of a block
  uint32_t device = 0;        // 0 for the process itself

  bool is_object() const { return kind < Kind::kRunningFrame; }
  bool is_mapping() const { return kind == Kind::kDict || kind == Kind::kOrderedDict; }
  bool is_container() const { return kind >= Kind::kList && kind <= Kind::kOrderedDict; }
  bool has_variables() const { return kind >= Kind::kFrame && kind <= Kind::kRunningFrame; }
};

// Tells objects from other memory, and learns the shape of each type once.
class Shapes {
 public:
  // The count of references at which pyext stops counting.
  static constexpr uint32_t kManyReferences = 255;

  Shapes(Values& values, WordCache& words);

  // 0 for memory that is no live object.
  [[gnu::always_inline]] uint64_t all_references_to(Address object) {
    if (layout_.free_threaded) return biased_references_to(object);
    // The allocator links a free block by its first word. From 3.14 the top 16 bits are flags.
    const uint64_t count = words_.read(object, layout_.object.references);
    return count >> 48 == 0 && count >> 33 != 0 ? 0 : count;
  }
  uint32_t references_to(Address object) {
    return static_cast<uint32_t>(std::min<uint64_t>(all_references_to(object), kManyReferences));
  }
  // Null for memory that is no live object.
  [[gnu::always_inline]] const Shape* of(Address object) {
    const Address type = words_.read(object, layout_.object.type);
    Recent& recent = recent_[((type.value() >> 4) ^ (type.value() >> 12)) % recent_.size()];
    if (recent.type != type) recent = {type, look_up(object, type)};
    return recent.shape;
  }
  // For a word that may be anything.
  bool is_object(Address candidate);
  static bool could_be_object(Address candidate) {
    constexpr uint64_t kLowest = 0x10000;
    return candidate.value() % kWord == 0 && candidate.value() >= kLowest &&
           candidate.value() >> 56 == 0;
  }

  const Shape& of_kind(Shape::Kind kind) const;
  const Shape& of_block(std::string_view category, const std::string& device);
  const std::vector<std::string>& devices() const { return devices_; }

  size_t size() const { return index_.size(); }
  const Shape& operator[](size_t index) const { return *index_[index]; }
  std::string name_of(const Shape& shape) const;

 private:
  struct Recent {
    Address type;
    const Shape* shape = nullptr;
  };

  const Shape* look_up(Address object, Address type);
  uint64_t biased_references_to(Address object);
  const cpython::Type& type_of(cpython::Object object);
  Shape read_shape(cpython::Object object);
  void ask_packs(cpython::Object object, Shape& shape);
  void find_members(Shape& shape, uint64_t known_size);
  const Shape& add(Shape shape);

  Values& values_;
  const cpython::Layout& layout_;
  WordCache& words_;
  std::deque<cpython::Type> unready_types_;
  std::deque<Shape> all_;
  std::vector<const Shape*> index_;
  std::unordered_map<Address, const Shape*> by_type_;
  std::array<Recent, 512> recent_{};
  std::vector<const Shape*> blocks_;
  std::vector<std::string> devices_{""};
};

}  // namespace pyext::heap

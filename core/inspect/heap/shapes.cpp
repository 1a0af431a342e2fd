#include "inspect/heap/shapes.h"

#include <algorithm>

#include "inspect/cpython/computed_members.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::heap {
namespace {

using Kind = Shape::Kind;

// Py_TPFLAGS_HAVE_GC, which is part of the stable ABI, and Py_TPFLAGS_MANAGED_WEAKREF.
constexpr uint64_t kCollectedFlag = uint64_t{1} << 14;
constexpr uint64_t kManagedWeakListFlag = uint64_t{1} << 3;
constexpr uint64_t kLargestBasicSize = uint64_t{1} << 24;
constexpr uint64_t kLargestScannedSize = 4096;
constexpr std::array kPseudoKinds{Kind::kNothing, Kind::kNative, Kind::kRunningFrame};

constexpr auto kBuiltInKinds = std::to_array<std::pair<std::string_view, Kind>>({
    {"str", Kind::kStr},
    {"bytes", Kind::kBytes},
    {"int", Kind::kInt},
    {"float", Kind::kNumber},
    {"complex", Kind::kNumber},
    {"bytearray", Kind::kByteArray},
    {"array.array", Kind::kArray},
    {"_io.StringIO", Kind::kStringIo},
    {"list", Kind::kList},
    {"tuple", Kind::kTuple},
    {"set", Kind::kSet},
    {"frozenset", Kind::kSet},
    {"collections.deque", Kind::kDeque},
    {"_queue.SimpleQueue", Kind::kSimpleQueue},
    {"dict", Kind::kDict},
    {"frozendict", Kind::kDict},
    {"collections.OrderedDict", Kind::kOrderedDict},
    {"cell", Kind::kCell},
    {"weakref", Kind::kWeakReference},
    {"weakproxy", Kind::kWeakReference},
    {"weakcallableproxy", Kind::kWeakReference},
    {"weakref.ReferenceType", Kind::kWeakReference},
    {"weakref.ProxyType", Kind::kWeakReference},
    {"weakref.CallableProxyType", Kind::kWeakReference},
    {"module", Kind::kModule},
    {"type", Kind::kType},
    {"frame", Kind::kFrame},
    {"generator", Kind::kGenerator},
    {"coroutine", Kind::kGenerator},
    {"async_generator", Kind::kGenerator},
});

// The nearest base with a kind of its own; null if there is none.
std::pair<Kind, cpython::Object> built_in_base(const cpython::Python& python,
                                               const cpython::Type& type) {
  constexpr int kMostBases = 256;
  cpython::Object base = type.address;
  for (int i = 0; base && i < kMostBases; ++i, base = python.read(base, python.layout.type.base)) {
    const std::string name = cpython::name_of_type(python, base);
    const auto* known =
        std::ranges::find(kBuiltInKinds, name, &std::pair<std::string_view, Kind>::first);
    // A class written in Python may have any name.
    const bool is_heap = python.read(base, python.layout.type.flags) & python.layout.type_flag.heap;
    if (known != kBuiltInKinds.end() && (!is_heap || name.find('.') != std::string::npos))
      return {known->second, base};
  }
  return {Kind::kOther, {}};
}

}  // namespace

Shapes::Shapes(Values& values, WordCache& words)
    : values_(values), layout_(values.types().python().layout), words_(words) {
  for (const Kind kind : kPseudoKinds) add({.kind = kind});
}

// The header has the id of the thread that owns the object, 16 bits of flags, a mutex, the
// collector's bits, the owner's count and the other threads' count. Each is checked, since the
// search for tracked objects tries every address.
uint64_t Shapes::biased_references_to(Address object) {
  constexpr uint64_t kImpossibleFlags = 0xfcfff0;
  constexpr int64_t kMerged = 3;  // in the low bits of the shared count, once the owner has let go
  constexpr int64_t kDeferred = INT64_MAX / 8;  // is added for what frames do not count
  constexpr int64_t kLargestCount = int64_t{1} << 32;
  const Address owner = words_.pointer(object);
  const int64_t own = words_.read(object, layout_.object.own_references);
  const int64_t shared = words_.read(object, layout_.object.shared_references);
  const int64_t others = shared >> 2;
  const bool is_sound =
      (words_.read(object + kWord) & kImpossibleFlags) == 0 &&
      (own > 0 || (shared & 3) == kMerged) &&
      (std::abs(others) < kLargestCount || std::abs(others - kDeferred) < kLargestCount) &&
      (!owner || could_be_object(owner));
  return is_sound ? static_cast<uint64_t>(std::max<int64_t>(own + others, 0)) : 0;
}

bool Shapes::is_object(Address candidate) {
  constexpr uint64_t kImmortal = uint64_t{3} << 30;  // from 3.14
  if (!could_be_object(candidate)) return false;
  const uint64_t count = all_references_to(candidate);
  // A program that is not position independent has its heap at addresses that could be counts. A
  // table of types, as a module's state is, would then pass for an object.
  const bool is_pointer = !layout_.free_threaded && count != kImmortal &&
                          could_be_object(Address(count)) && words_.is_readable(Address(count));
  return count > 0 && !is_pointer && of(candidate);
}

const Shape* Shapes::look_up(Address object, Address type) {
  if (!could_be_object(type)) return nullptr;
  if (const auto known = by_type_.find(type); known != by_type_.end()) return known->second;
  const auto is_metatype = [&](Address each) {
    return could_be_object(each) &&
           (words_.read(each, layout_.type.flags) & layout_.type_flag.is_type) != 0;
  };
  const Address metatype = words_.read(type, layout_.object.type);
  if (!is_metatype(metatype) || !is_metatype(words_.read(metatype, layout_.object.type)))
    return nullptr;
  const Shape* shape = nullptr;
  try {
    shape = &add(read_shape(cpython::Object(object)));
  } catch (const ReadError& error) {
    log::trace("what is at {} is no type: {}", hex(type), error.what());
  }
  return by_type_[type] = shape;
}

// A static type that was never made ready has no base. The entries of an lru_cache have such a type
// in 3.8 and 3.9.
const cpython::Type& Shapes::type_of(cpython::Object object) {
  const cpython::Python& python = values_.types().python();
  const cpython::Object type = cpython::type_of(python, object);
  if (python.read(type, layout_.type.base) || python.read(type, layout_.type.mro))
    return values_.types().of(object);
  return unready_types_.emplace_back(cpython::Type{type, cpython::name_of_type(python, type)});
}

void Shapes::ask_packs(cpython::Object object, Shape& shape) {
  if (shape.type->native_bases.empty()) return;
  try {
    for (ValueReader* reader : values_.readers()) {
      HoldingsReader* pack = reader->holdings_reader();
      if (!shape.pack && pack && pack->describes(*shape.type)) shape.pack = pack;
      if (pack && pack->is_inside(*shape.type)) shape.is_inside = true;
    }
    shape.is_model = values_.members_of(object) != nullptr;
  } catch (const Error& error) {
    log::failure("ask the packs about a type", error);
  }
}

Shape Shapes::read_shape(cpython::Object object) {
  const cpython::Type& type = type_of(object);
  const cpython::Python& python = values_.types().python();
  const auto size_of = [&](cpython::Object each) {
    return static_cast<uint64_t>(python.read(each, layout_.type.basic_size));
  };
  const auto [kind, base] = built_in_base(python, type);
  const uint64_t flags = python.read(type.address, layout_.type.flags);
  Shape shape{.kind = kind, .type = &type, .basic_size = size_of(type.address)};
  shape.item_size = static_cast<uint64_t>(python.read(type.address, layout_.type.item_size));
  if (shape.basic_size > kLargestBasicSize || shape.item_size > kLargestBasicSize)
    throw ReadError(type.address, "a type of impossible size");
  shape.is_heap_type = (flags & layout_.type_flag.heap) != 0;
  shape.is_collected = (flags & kCollectedFlag) != 0;
  shape.has_managed_dict = (flags & layout_.type_flag.managed_dict) != 0;
  shape.has_inline_values = (flags & layout_.type_flag.inline_values) != 0;
  if (shape.has_managed_dict || (layout_.minor >= 12 && (flags & kManagedWeakListFlag)))
    shape.prefix_size = 2 * kWord;
  if (!shape.has_managed_dict) {
    shape.dict_offset = python.read(type.address, layout_.type.dict_offset);
  } else if (shape.is_heap_type) {
    shape.shared_keys = python.read(type.address, layout_.type.shared_keys);
  }
  ask_packs(object, shape);
  const bool is_known = base && kind != Kind::kModule && kind != Kind::kStringIo;
  find_members(shape, is_known ? size_of(base) : layout_.object.header_size);
  return shape;
}

// `known_size` is that of the start of the object, which the code for its kind reads.
void Shapes::find_members(Shape& shape, uint64_t known_size) {
  // Each named link of these stands for a variable.
  if (shape.has_variables()) return;
  // tp_weaklistoffset comes two words after tp_clear. That list does not keep its references alive.
  std::vector<uint64_t> taken{words_.read(layout_.slot.clear.in(shape.type->address) + (2 * kWord)),
                              static_cast<uint64_t>(shape.dict_offset)};
  std::vector<cpython::Type::Member> members = cpython::computed_members(layout_, *shape.type);
  std::ranges::copy(shape.type->members, std::back_inserter(members));
  for (cpython::Type::Member& member : members) {
    if (member.offset < known_size || member.offset + kWord > shape.basic_size ||
        shape.kind == Kind::kTuple || std::ranges::count(taken, member.offset) > 0)
      continue;
    taken.push_back(member.offset);
    shape.members.push_back(std::move(member));
  }
  // What follows the start of these is their items. A pack knows its own structures best.
  if (shape.pack || (shape.item_size > 0 && shape.kind != Kind::kOther)) return;
  const uint64_t end = std::min(shape.basic_size, kLargestScannedSize);
  for (uint64_t offset = known_size / kWord * kWord; offset + kWord <= end; offset += kWord) {
    if (std::ranges::count(taken, offset) == 0)
      shape.unknown_words.push_back(static_cast<uint32_t>(offset));
  }
}

const Shape& Shapes::add(Shape shape) {
  shape.index = static_cast<uint32_t>(all_.size());
  index_.push_back(&all_.emplace_back(std::move(shape)));
  return all_.back();
}

const Shape& Shapes::of_kind(Kind kind) const {
  return all_[static_cast<size_t>(std::ranges::find(kPseudoKinds, kind) - kPseudoKinds.begin())];
}

const Shape& Shapes::of_block(std::string_view category, const std::string& device) {
  for (const Shape* each : blocks_) {
    if (each->category == category && devices_[each->device] == device) return *each;
  }
  const auto position = std::ranges::find(devices_, device) - devices_.begin();
  if (position == std::ssize(devices_)) devices_.push_back(device);
  blocks_.push_back(&add(
      {.kind = Kind::kBlock, .category = category, .device = static_cast<uint32_t>(position)}));
  return *blocks_.back();
}

std::string Shapes::name_of(const Shape& shape) const {
  if (!shape.type) return "";
  try {
    return values_.types().full_name(shape.type->address);
  } catch (const ReadError& error) {
    log::failure("read the full name of a type", error);
    return shape.type->name;
  }
}

}  // namespace pyext::heap

#include "packs/torch/autograd/saved_tensors.h"

#include <algorithm>
#include <array>
#include <bit>

#include "inspect/cpython/python.h"

// torch generates some 700 classes of node, each with its own members, and no release has debug
// information. But every class keeps its tensors in SavedVariables, alone or in a std::vector, and
// their shape is distinct enough to be recognized among a node's other members.
namespace pyext::autograd {
namespace {

// torch::autograd::SavedVariable, in words. Three of its members point to nodes, and such a pointer
// is one word in newer releases and two in older ones.
class SavedVariableShape {
 public:
  struct Flags {
    uint8_t is_empty;
    uint8_t is_in_place_on_view;
    uint8_t is_original;
    uint8_t is_leaf;
    uint8_t is_output;
    std::array<uint8_t, 3> padding;
  };

  explicit SavedVariableShape(const torch::EngineLayout& layout)
      : node_pointer_((layout.edge.size / kWord) - 1) {}

  size_t flags() const { return 4 + node_pointer_; }
  size_t hooks() const { return flags() + 1; }
  size_t size() const { return 7 + (3 * node_pointer_); }

 private:
  size_t node_pointer_;
};

constexpr size_t kMostInList = 65536;
// In a PySavedVariableHooks, after the virtual table and the two hooks.
constexpr uint64_t kPackedObject = 3 * kWord;
constexpr uint64_t kPackHook = kWord;

// Newer releases have each of the three in a std::optional<c10::SafePyObject>, whose third word
// begins with a flag. The first one's flag then stands where older releases have the pointer.
cpython::Object packed_object(Memory& memory, Address hooks) {
  constexpr uint64_t kOptionalObject = 7 * kWord;
  const auto is_set = [&](uint64_t offset) { return memory.read<uint8_t>(hooks + offset) == 1; };
  if (!is_set(kPackedObject)) return memory.read<cpython::Object>(hooks + kPackedObject);
  return is_set(kOptionalObject + (2 * kWord))
             ? memory.read<cpython::Object>(hooks + kOptionalObject)
             : cpython::Object();
}

class MemberScan {
 public:
  MemberScan(torch::Tensors& tensors, const torch::EngineLayout& layout, Saved& saved)
      : tensors_(tensors), shape_(layout), saved_(saved) {}

  void scan(AddressRange members) {
    const auto words = tensors_.memory().read_array<Address>(
        members.start, static_cast<uint64_t>(members.end - members.start) / kWord);
    for (size_t i = 0; i < words.size(); ++i) {
      const std::span<const Address> rest = std::span(words).subspan(i);
      if (!rest[0]) continue;
      if (is_saved_variable(rest)) {
        add(rest);
        i += shape_.size() - 1;
      } else if (rest.size() >= 3 && add_list({rest[0], rest[1], rest[2]})) {
        i += 2;
      }
    }
  }

 private:
  SavedVariableShape::Flags flags_in(std::span<const Address> words) const {
    return std::bit_cast<SavedVariableShape::Flags>(words[shape_.flags()].value());
  }

  bool is_saved_variable(std::span<const Address> words) {
    if (words.size() < shape_.size()) return false;
    const auto flags = flags_in(words);
    if ((flags.is_empty | flags.is_in_place_on_view | flags.is_original | flags.is_leaf |
         flags.is_output) > 1)
      return false;
    const Address hooks = words[shape_.hooks()];
    return tensors_.is_tensor(words[0]) &&
           (!hooks || tensors_.rtti().type_of(hooks).is_a("torch::autograd::SavedVariableHooks"));
  }

  void add(std::span<const Address> words) {
    if (const Address hooks = words[shape_.hooks()]) {
      if (tensors_.rtti().type_of(hooks).name != "torch::autograd::PySavedVariableHooks") {
        saved_.is_complete = false;
      } else if (const auto packed = packed_object(tensors_.memory(), hooks)) {
        saved_.packed.push_back(packed);
        saved_.pack_hooks.push_back(tensors_.memory().read<cpython::Object>(hooks + kPackHook));
      }
    } else if (!tensors_.rtti().type_of(words[0]).is_a("c10::UndefinedTensorImpl")) {
      saved_.tensors.push_back({words[0], flags_in(words).is_output != 0});
    }
  }

  bool add_list(const libstdcxx::StdVector& list) {
    const uint64_t item_size = shape_.size() * kWord;
    if (list.end <= list.begin || list.capacity < list.end) return false;
    const auto size = static_cast<uint64_t>(list.end - list.begin);
    const auto capacity = static_cast<uint64_t>(list.capacity - list.begin);
    if (size % item_size != 0 || capacity % item_size != 0 || size / item_size > kMostInList)
      return false;
    const auto words = tensors_.memory().words({list.begin, list.end}, size / kWord);
    const auto item = [&](size_t start) { return std::span(words).subspan(start); };
    for (size_t i = 0; i < words.size(); i += shape_.size()) {
      if (!is_saved_variable(item(i))) return false;
    }
    for (size_t i = 0; i < words.size(); i += shape_.size()) add(item(i));
    return !words.empty();
  }

  torch::Tensors& tensors_;
  SavedVariableShape shape_;
  Saved& saved_;
};

}  // namespace

SavedTensors::SavedTensors(Process& process, torch::Tensors& tensors, cpython::Types* types)
    : process_(process), tensors_(tensors), types_(types) {}

Saved SavedTensors::of(Address node) {
  const std::optional<torch::EngineLayout>& layout = tensors_.layout().engine;
  const DynamicType& type = tensors_.rtti().type_of(node);
  if (!type.is_a("torch::autograd::Node")) throw ReadError(node, "not a node, or a freed one");
  const auto size = tensors_.size_of(node);
  if (!layout || !size) return {.is_complete = false};
  Memory& memory = process_.memory();
  // An in-place operator on a view has its node wrapped. The inner node is the last member.
  if (type.name == "torch::autograd::CopySlices") {
    const auto inner = memory.read<Address>(node + *size - (layout->edge.size - kWord));
    const bool is_wrapper = tensors_.rtti().type_of(inner).name == type.name;
    return inner && !is_wrapper ? of(inner) : Saved{};
  }
  Saved saved{.context = tensors_.context_of(node)};
  // AccumulateGrad's variable is the first member that a subclass adds.
  AddressRange members{layout->node.variable.in(Remote<torch::Node>(node)), node + *size};
  if (saved.context) {
    const cpython::Layout& python = types_->python().layout;
    const int64_t bytes = memory.read(types_->of(saved.context).address, python.type.basic_size);
    members = {saved.context + python.object.header_size,
               saved.context + static_cast<uint64_t>(std::clamp<int64_t>(bytes, 0, 1024))};
  }
  if (members.start < members.end) MemberScan(tensors_, *layout, saved).scan(members);
  return saved;
}

Saved SavedTensors::of_variable(Address variable) {
  const std::optional<torch::EngineLayout>& layout = tensors_.layout().engine;
  if (!layout) return {.is_complete = false};
  Saved saved;
  const uint64_t size = SavedVariableShape(*layout).size() * kWord;
  MemberScan(tensors_, *layout, saved).scan({variable, variable + size});
  return saved;
}

}  // namespace pyext::autograd

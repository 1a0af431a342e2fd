#include "packs/torch/c10_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "inspect/tensor/format.h"
#include "support/numbers.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

using Items = std::vector<std::vector<std::byte>>;

constexpr size_t kItemsShown = 16;
constexpr int kDeepest = 3;
constexpr size_t kLongestString = 200;

template <class T>
T part_of(Bytes value, uint64_t offset) {
  Cursor cursor(value, "the value");
  cursor.take(offset);
  return cursor.read<T>();
}

const std::string& name_of(const Layout::Names& names, uint64_t number, std::string_view what) {
  const auto found = names.find(number);
  if (found == names.end()) throw Error("{} is no {}", number, what);
  return found->second;
}

Items ivalues_at(Tensors& torch, Address first, uint64_t count) {
  const uint64_t size = torch.layout().ivalue_size;
  Items items;
  while (items.size() < count) {
    items.push_back(torch.memory().read_array<std::byte>(first + (items.size() * size), size));
  }
  return items;
}

Items ivalues_in_vector(Tensors& torch, Address vector, size_t limit) {
  const auto [begin, end] = torch.memory().read<std::array<Address, 2>>(vector);
  const uint64_t count = static_cast<uint64_t>(end - begin) / torch.layout().ivalue_size;
  return ivalues_at(torch, begin, std::min(count, limit));
}

Items tuple_items(Tensors& torch, Address tuple) {
  const Layout& layout = torch.layout();
  const auto inline_count = torch.memory().read<uint64_t>(tuple + layout.tuple_inline_count);
  return inline_count > 0
             ? ivalues_at(torch, tuple + layout.tuple_items, std::min(inline_count, kItemsShown))
             : ivalues_in_vector(torch, tuple + layout.tuple_items, kItemsShown + 1);
}

// The older std::string is one pointer, and keeps its length before the text.
std::string string_text(Tensors& torch, Address string) {
  Memory& memory = torch.memory();
  const auto text = memory.read<Address>(string);
  const auto length = memory.read<uint64_t>(torch.layout().cxx11_abi ? string + 8 : text - 24);
  const auto bytes = memory.read_array<char>(text, std::min(length, 4 * kLongestString));
  return "'" + shortened({bytes.data(), bytes.size()}, kLongestString) + "'";
}

std::string ivalue_at_depth(Tensors& torch, Bytes value, int depth) {
  const Layout& layout = torch.layout();
  const std::string& tag =
      name_of(layout.ivalue_tags, part_of<uint32_t>(value, layout.ivalue_tag), "tag of an IValue");
  const Bytes payload = value.subspan(std::min(layout.ivalue_payload, value.size()));
  const auto pointer = part_of<Address>(payload, 0);
  if (tag == "None") return "None";
  if (tag == "Tensor") return tensor_text(torch, pointer);
  if (tag == "Double") return float_repr(part_of<double>(payload, 0));
  if (tag == "Int") return std::to_string(part_of<int64_t>(payload, 0));
  if (tag == "UInt") return std::to_string(pointer.value());
  if (tag == "Bool") return part_of<uint8_t>(payload, 0) ? "True" : "False";
  if (tag == "Device") return device_text(torch, payload);
  if (tag == "String") return string_text(torch, pointer + layout.string_text);
  if (tag == "ComplexDouble") {
    const auto parts = torch.memory().read<std::array<double, 2>>(pointer + layout.complex_value);
    return complex_repr(parts[0], parts[1]);
  }
  const bool tuple = tag == "Tuple";
  if ((!tuple && tag != "GenericList") || depth == kDeepest) {
    return fmt::format("<{} at {}>", tag, hex(pointer));
  }
  std::vector<std::string> texts;
  for (const auto& item :
       tuple ? tuple_items(torch, pointer) : list_items(torch, pointer, kItemsShown + 1)) {
    texts.push_back(texts.size() == kItemsShown ? "…" : ivalue_at_depth(torch, item, depth + 1));
  }
  return fmt::format("{}{}{}", tuple ? '(' : '[', fmt::join(texts, ", "), tuple ? ')' : ']');
}

}  // namespace

// The numbers whose top bits are 101 stand for pointers to symbolic nodes.
std::string sym_int_text(int64_t bits) {
  return static_cast<uint64_t>(bits) >> 61 == 0b101 ? "<symbolic>" : std::to_string(bits);
}

std::string scalar_type_text(Tensors& torch, Bytes value) {
  const auto number = part_of<uint8_t>(value, 0);
  if (number == torch.layout().dtypes.size()) return "undefined";
  return name_of(torch.layout().dtypes, number, "ScalarType");
}

std::string device_text(Tensors& torch, Bytes value) {
  return torch.device_name(part_of<uint8_t>(value, 0), part_of<int8_t>(value, 1));
}

std::string key_set_text(Tensors& torch, Bytes value) {
  const auto keys = part_of<uint64_t>(value, 0);
  std::vector<std::string_view> names;
  for (const auto& [name, bits] : torch.layout().dispatch_keys) {
    if ((keys & bits) == bits) names.emplace_back(name);
  }
  return fmt::format("DispatchKeySet({})", fmt::join(names, ", "));
}

std::string scalar_text(Tensors& torch, Bytes value) {
  const Layout& layout = torch.layout();
  const std::string& tag =
      name_of(layout.scalar_tags, part_of<uint32_t>(value, layout.scalar_tag), "tag of a Scalar");
  const auto parts = part_of<std::array<double, 2>>(value, layout.scalar_value);
  if (tag == "d") return float_repr(parts[0]);
  if (tag == "z") return complex_repr(parts[0], parts[1]);
  if (tag == "i") return std::to_string(std::bit_cast<int64_t>(parts[0]));
  if (tag == "u") return std::to_string(std::bit_cast<uint64_t>(parts[0]));
  if (tag == "b") return std::bit_cast<int64_t>(parts[0]) != 0 ? "True" : "False";
  return "<symbolic>";
}

std::string ivalue_text(Tensors& torch, Bytes value) {
  return ivalue_at_depth(torch, value, 0);
}

std::string tensor_text(Tensors& torch, Address impl) {
  try {
    return tensor::summary(torch.memory(), torch.read(impl));
  } catch (const ReadError& error) {
    return error.what();
  }
}

Address tensor_in_ivalue(Tensors& torch, Bytes value) {
  const Layout& layout = torch.layout();
  const auto tag = layout.ivalue_tags.find(part_of<uint32_t>(value, layout.ivalue_tag));
  const bool is_tensor = tag != layout.ivalue_tags.end() && tag->second == "Tensor";
  return is_tensor ? part_of<Address>(value, layout.ivalue_payload) : Address();
}

Items list_items(Tensors& torch, Address list, size_t limit) {
  return ivalues_in_vector(torch, list + torch.layout().list_items, limit);
}

}  // namespace pyext::torch

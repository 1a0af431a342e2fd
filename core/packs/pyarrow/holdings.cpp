#include "packs/pyarrow/holdings.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/objects.h"
#include "packs/pyarrow/column.h"
#include "packs/pyarrow/structures.h"
#include "platform/runtime/rtti.h"

namespace pyext::pyarrow {
namespace {

constexpr std::string_view kBufferCategory = "Arrow buffers";
constexpr size_t kMostParts = 10'000'000;

constexpr std::string_view kTable = "arrow::SimpleTable";
constexpr std::string_view kBatch = "arrow::SimpleRecordBatch";
constexpr std::string_view kChunkedArray = "arrow::ChunkedArray";
constexpr std::string_view kArray = "arrow::Array";
constexpr std::string_view kArrayData = "arrow::ArrayData";
constexpr std::string_view kBuffer = "arrow::Buffer";

struct Wrapper {
  std::string_view python_type;
  std::string_view native_type;
  heap::Noun noun;
};
constexpr auto kWrappers = std::to_array<Wrapper>({
    {"pyarrow.lib.Table", kTable, {"Arrow table"}},
    {"pyarrow.lib.RecordBatch", kBatch, {"Arrow table"}},
    {"pyarrow.lib.ChunkedArray", kChunkedArray, {"Arrow array"}},
    {"pyarrow.lib.Array", kArray, {"Arrow array"}},
    {"pyarrow.lib.Buffer", kBuffer, {"Arrow buffer"}},
});

const Wrapper* wrapper_for(const cpython::Type& type) {
  const auto* found = std::ranges::find_if(
      kWrappers, [&](const Wrapper& each) { return type.derives_from(each.python_type); });
  return found == kWrappers.end() ? nullptr : found;
}

class ArrowHoldings final : public heap::HoldingsReader {
 public:
  explicit ArrowHoldings(Values& values)
      : values_(values), memory_(values.memory()), rtti_(values.memory()) {}

  bool describes(const cpython::Type& type) override { return wrapper_for(type) != nullptr; }

  void describe(cpython::Object object, const cpython::Type& type,
                heap::Holdings& holdings) override {
    const Wrapper& wrapper = *wrapper_for(type);
    holdings.counts_as(wrapper.noun);
    holdings.refers_to(heap::NativeObject{wrapper.native_type, behind(object, wrapper)}, "");
  }

  bool describe(heap::NativeObject object, heap::Holdings& holdings) override {
    const Address address = object.address;
    if (object.type == kTable || object.type == kBatch) {
      refer_to_all(memory_.read<SimpleTable>(address).columns,
                   object.type == kTable ? kChunkedArray : kArrayData, holdings);
    } else if (object.type == kChunkedArray) {
      const auto column = memory_.read<ChunkedArray>(address);
      expect(column.type.object, "arrow::DataType");
      refer_to_all(column.chunks, kArray, holdings);
    } else if (object.type == kArray) {
      expect(address, kArray);
      holdings.refers_to(heap::NativeObject{kArrayData, memory_.read<Address>(address + kWord)},
                         "");
    } else if (object.type == kArrayData) {
      const auto data = memory_.read<ArrayData>(address);
      expect(data.type.object, "arrow::DataType");
      refer_to_all(data.buffers, kBuffer, holdings);
      refer_to_all(data.children, kArrayData, holdings);
      holdings.refers_to(heap::NativeObject{kArrayData, data.dictionary.object}, "");
    } else if (object.type == kBuffer) {
      describe_buffer(address, holdings);
    } else {
      return false;
    }
    return true;
  }

  bool allocates_little(const cpython::Type& type) override {
    constexpr std::array kSmallTypes{"pyarrow.lib.DataType", "pyarrow.lib.Field",
                                     "pyarrow.lib.Schema"};
    return std::ranges::any_of(kSmallTypes, [&](auto name) { return type.derives_from(name); });
  }

 private:
  void expect(Address object, std::string_view type) {
    if (!rtti_.type_of(object).is_a(type))
      throw ReadError(object, "an Arrow object of an unknown layout");
  }

  // A ChunkedArray has no virtual table.
  Address behind(cpython::Object object, const Wrapper& wrapper) {
    const cpython::Python& python = values_.types().python();
    if (wrapper.native_type == kChunkedArray) return native_object(python, object);
    for (const Address word : cpython::read_body<std::array<Address, 3>>(python, object)) {
      if (rtti_.type_of(word).is_a(wrapper.native_type)) return word;
    }
    throw ReadError(object, "an Arrow object of an unknown layout");
  }

  void refer_to_all(const libstdcxx::StdVector& parts, std::string_view type,
                    heap::Holdings& holdings) {
    for (const Address part : objects_in(memory_, parts, kMostParts))
      holdings.refers_to(heap::NativeObject{type, part}, "");
  }

  // A Buffer ends with shared pointers to its parent and to its memory manager. Newer releases have
  // a word before those.
  Address end_of_buffer(Address buffer) {
    constexpr uint64_t kPointer = sizeof(libstdcxx::SharedPointer);
    const Address oldest = buffer + sizeof(ArrowBuffer) + kPointer;
    const bool is_old = rtti_.type_of(memory_.read<Address>(oldest)).is_a("arrow::MemoryManager");
    const Address manager = is_old ? oldest : oldest + kWord;
    expect(memory_.read<Address>(manager), "arrow::MemoryManager");
    return manager + kPointer;
  }

  void describe_buffer(Address address, heap::Holdings& holdings) {
    expect(address, kBuffer);
    const Address end = end_of_buffer(address);
    // A slice keeps all of its parent.
    if (const auto parent = memory_.read<Address>(end - (2 * sizeof(libstdcxx::SharedPointer)))) {
      holdings.refers_to(heap::NativeObject{kBuffer, parent}, "");
      return;
    }
    const auto buffer = memory_.read<ArrowBuffer>(address);
    if (!buffer.is_on_host) throw Error("an Arrow buffer is on a device.");
    holdings.owns({.category = kBufferCategory,
                   .start = buffer.data,
                   .bytes = std::max(buffer.size, buffer.capacity)});
    // These borrow their memory. The second has a Py_buffer, whose object follows the data.
    const std::string& name = rtti_.type_of(address).name;
    if (name == "arrow::py::NumPyBuffer")
      holdings.refers_to(memory_.read<cpython::Object>(end), "");
    if (name == "arrow::py::PyBuffer")
      holdings.refers_to(memory_.read<cpython::Object>(end + kWord), "");
  }

  Values& values_;
  Memory& memory_;
  Rtti rtti_;
};

}  // namespace

std::unique_ptr<heap::HoldingsReader> read_holdings(Values& values) {
  return std::make_unique<ArrowHoldings>(values);
}

}  // namespace pyext::pyarrow

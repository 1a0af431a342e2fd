#include "inspect/values/buffers.h"

#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext {
namespace {

// What follows the object header. This much is the same from Python 3.7 to 3.15.
struct MmapObject {
  Address data;
  uint64_t size;
};
struct ArrayModuleObject {
  uint64_t count;
  Address data;
  uint64_t allocated;
  Address descriptor;
};
// The descriptor starts with the type code.
constexpr uint64_t kItemSizeInDescriptor = 4;

std::optional<AddressRange> standard_buffer(const cpython::Python& python, cpython::Object object,
                                            const cpython::Type& type) {
  const auto& layout = python.layout;
  if (const bool is_bytes = type.derives_from("bytes");
      is_bytes || type.derives_from("bytearray")) {
    const Address data =
        is_bytes ? layout.bytes.data.in(object) : python.read(object, layout.bytes.mutable_data);
    return AddressRange{data,
                        data + static_cast<uint64_t>(python.read(object, layout.object.size))};
  }
  if (type.derives_from("mmap.mmap")) {
    const auto body = cpython::read_body<MmapObject>(python, object);
    return AddressRange{body.data, body.data + body.size};
  }
  if (!type.derives_from("array.array")) return std::nullopt;
  const auto body = cpython::read_body<ArrayModuleObject>(python, object);
  const auto item_size = python.memory.read<uint32_t>(body.descriptor + kItemSizeInDescriptor);
  if (item_size > 2 * kWord) return std::nullopt;
  return AddressRange{body.data, body.data + (body.count * item_size)};
}

}  // namespace

std::optional<Buffer> buffer_of(Values& values, cpython::Object object) {
  const cpython::Type& type = values.types().of(object);
  const auto view = values.view_of(object);
  auto range =
      view ? range_of_elements(*view) : standard_buffer(values.types().python(), object, type);
  if (!view && !range) range = values.pack_buffer_of(object);
  if (!range || !range->start || range->end <= range->start) return std::nullopt;
  const std::string size = with_commas(static_cast<uint64_t>(range->end - range->start));
  const std::string name = view ? view->kind : type.name.substr(type.name.rfind('.') + 1);
  return Buffer{object,
                *range,
                fmt::format("{}, {} bytes", name, size),
                view.has_value(),
                type.derives_from("bytes"),
                view && view->on_gpu ? view->device : "",
                view && view->starts_within_storage};
}

}  // namespace pyext

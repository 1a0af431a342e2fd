#include "packs/numpy/npy.h"

#include "support/new_file.h"
#include "support/text.h"

namespace pyext::numpy {
namespace {

using namespace pyext::tensor;

bool numpy_lacks(const DType& dtype) {
  return dtype.can_be_nan() && dtype.part_size() < sizeof(float) && dtype.name != "float16";
}

char kind_letter(const DType& dtype) {
  if (dtype.can_be_nan()) return dtype.kind == DType::Kind::kFloat ? 'f' : 'c';
  if (dtype.is_integer()) return dtype.kind == DType::Kind::kSigned ? 'i' : 'u';
  return 'b';
}

// Of strings and times, the name is already what NumPy takes.
std::string quoted_code(const DType& dtype) {
  if (dtype.kind == DType::Kind::kOpaque) return "'" + dtype.name + "'";
  return fmt::format("'{}{}{}'", dtype.size == 1 ? '|' : '<', kind_letter(dtype), dtype.size);
}

void check_savable(const View& view) {
  view.require_values();
  const std::string& name = view.dtype.name;
  const bool holds_all = name.find_first_of("<>|") == 0 || name.starts_with("datetime64") ||
                         name.starts_with("timedelta64");
  if (!has_numbers(view) && (!holds_all || contains(name, ",")))
    throw Error("a .npy file cannot hold {}.", name);
}

// Version 1 of the format: a magic string, a length, and a Python dict padded to 64 bytes.
std::string header(std::string_view type, const std::vector<int64_t>& shape) {
  using namespace std::string_literals;
  std::string text = fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': (", type);
  for (const int64_t size : shape) text += fmt::format("{},", size);
  text += ")}";
  const std::string magic = "\x93NUMPY\x01\x00"s;
  text.append(63 - ((magic.size() + 2 + text.size()) % 64), ' ').push_back('\n');
  return magic + static_cast<char>(text.size() % 256) + static_cast<char>(text.size() / 256) + text;
}

void write_widened(NewFile& file, const DType& dtype, Bytes block) {
  constexpr size_t kPartsAtOnce = 1 << 16;
  std::vector<float> wide;
  for (Cursor parts(block, "a block"); !parts.at_end(); wide.clear()) {
    while (!parts.at_end() && wide.size() < kPartsAtOnce) {
      wide.push_back(static_cast<float>(float_value(dtype, parts.take(dtype.part_size()))));
    }
    file.write(text_of(std::as_bytes(std::span(wide))));
  }
}

// Each element is followed by its mask's byte.
void write_masked(NewFile& file, const DType& dtype, Bytes block, Bytes mask) {
  std::string pairs;
  for (size_t i = 0; i < mask.size(); ++i) {
    Cursor element(block.subspan(i * dtype.size, dtype.size), "an element");
    if (!numpy_lacks(dtype)) pairs += text_of(element.take(dtype.size));
    while (!element.at_end()) {
      const auto wide = static_cast<float>(float_value(dtype, element.take(dtype.part_size())));
      pairs += text_of(std::as_bytes(std::span(&wide, 1)));
    }
    pairs += static_cast<char>(mask[i] != std::byte{0});
  }
  file.write(pairs);
}

}  // namespace

std::string save_npy(Memory& memory, const View& view, const std::string& path,
                     const Progress& progress) {
  check_savable(view);
  const bool widen = numpy_lacks(view.dtype);
  const bool complex = view.dtype.kind == DType::Kind::kComplex;
  const DType saved = widen ? DType::named(complex ? "complex64" : "float32") : view.dtype;
  NewFile file(path);
  const std::string code = quoted_code(saved);
  file.write(header(view.mask ? "[('data', " + code + "), ('mask', '|b1')]" : code, view.shape));
  if (view.mask) {
    const auto write = [&](Bytes block, Bytes mask) {
      write_masked(file, view.dtype, block, mask);
    };
    for_each_masked_block(memory, view, write, progress);
  } else {
    const auto write = [&](Bytes block) {
      widen ? write_widened(file, view.dtype, block) : file.write(text_of(block));
    };
    for_each_block(memory, view, write, progress);
  }
  file.commit();
  std::string text = fmt::format("Saved {} {} to {}.", index_text(view.shape), saved.name, path);
  if (widen) text += fmt::format(" NumPy has no {}, so it was widened.", view.dtype.name);
  if (view.mask) text += " It has a mask, so the file has the fields 'data' and 'mask'.";
  return text;
}

}  // namespace pyext::numpy

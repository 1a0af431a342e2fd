#include "packs/numpy/npy.h"

#include "support/new_file.h"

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

// Version 1 of the format: a magic string, a length, and a Python dict padded to 64 bytes.
std::string header(const DType& dtype, const std::vector<int64_t>& shape) {
  using namespace std::string_literals;
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': (",
                                 dtype.size == 1 ? '|' : '<', kind_letter(dtype), dtype.size);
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

}  // namespace

std::string save_npy(Memory& memory, const View& view, const std::string& path,
                     const Progress& progress) {
  view.require_values();
  const bool widen = numpy_lacks(view.dtype);
  const bool complex = view.dtype.kind == DType::Kind::kComplex;
  const DType saved = widen ? DType::named(complex ? "complex64" : "float32") : view.dtype;
  NewFile file(path);
  file.write(header(saved, view.shape));
  const auto write = [&](Bytes block) {
    widen ? write_widened(file, view.dtype, block) : file.write(text_of(block));
  };
  for_each_block(memory, view, write, progress);
  file.commit();
  const std::string note = fmt::format(" NumPy has no {}, so it was widened.", view.dtype.name);
  return fmt::format("Saved {} {} to {}.{}", index_text(view.shape), saved.name, path,
                     widen ? note : "");
}

}  // namespace pyext::numpy

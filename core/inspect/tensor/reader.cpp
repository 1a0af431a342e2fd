#include "inspect/tensor/reader.h"

#include <algorithm>

#include "support/interrupt.h"

namespace pyext::tensor {
namespace {

constexpr uint64_t kRunBytes = uint64_t{256} << 10;  // stays in the processor's cache
constexpr uint64_t kBlockBytes = uint64_t{8} << 20;
constexpr uint64_t kWidestGapRead = 1024;  // up to this stride, reading the gaps too is faster

Memory& memory_of(Memory& host, const View& view) {
  return view.on_gpu ? host.device() : host;
}

struct Axis {
  uint64_t size = 1;
  uint64_t stride = 0;  // in bytes; a negative one wraps around
  uint64_t step = 1;    // in row-major positions

  bool backwards() const { return static_cast<int64_t>(stride) < 0; }
  uint64_t distance() const { return backwards() ? -stride : stride; }
};

// Innermost first, with neighbours joined where they form one axis. Never empty.
std::vector<Axis> axes_in_memory_order(const View& view) {
  std::vector<Axis> axes;
  uint64_t step = 1;
  for (size_t i = view.shape.size(); i-- > 0;) {
    const Axis axis{static_cast<uint64_t>(view.shape[i]), static_cast<uint64_t>(view.strides[i]),
                    step};
    step *= axis.size;
    if (axis.size == 1) continue;
    if (!axes.empty() && axis.stride == axes.back().stride * axes.back().size) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.emplace_back();
  // An axis that does not move would make the shortest runs, so it goes last.
  std::ranges::stable_sort(axes, {}, [](const Axis& axis) { return axis.distance() - 1; });
  return axes;
}

void negate(const DType& dtype, std::span<std::byte> part) {
  if (dtype.kind == DType::Kind::kBool) {
    part[0] = std::byte{part[0] == std::byte{0}};
    return;
  }
  if (!dtype.is_integer()) {
    part.back() ^= std::byte{0x80};
    return;
  }
  uint64_t value = 0;
  std::memcpy(&value, part.data(), part.size());
  value = -value;
  std::memcpy(part.data(), &value, part.size());
}

void normalise(const View& view, std::span<std::byte> elements) {
  if (!view.big_endian && !view.negative && !view.conjugate) return;
  const size_t size = view.dtype.part_size();
  for (size_t at = 0; at < elements.size(); at += size) {
    const auto part = elements.subspan(at, size);
    if (view.big_endian) std::ranges::reverse(part);
    const bool imaginary = at % view.dtype.size != 0;
    if (view.negative != (view.conjugate && imaginary)) negate(view.dtype, part);
  }
}

class RunReader {
 public:
  RunReader(Memory& memory, const View& view, Axis axis)
      : memory_(memory_of(memory, view)), view_(view), axis_(axis), size_(view.dtype.size) {}

  uint64_t longest() const {
    const uint64_t each = reads_gaps() ? std::max(axis_.distance(), size_) : size_;
    return std::max<uint64_t>(kRunBytes / each, 1);
  }

  Bytes read(Address first, uint64_t count) {
    packed_.resize(count * size_);
    if (axis_.stride == size_) {
      memory_.read(first, packed_);
    } else if (reads_gaps()) {
      const uint64_t reach = (count - 1) * axis_.distance();
      const uint64_t start = axis_.backwards() ? reach : 0;
      spread_.resize(reach + size_);
      memory_.read(first - start, spread_);
      for (uint64_t i = 0; i < count; ++i) {
        std::memcpy(&packed_[i * size_], &spread_[start + (i * axis_.stride)], size_);
      }
    } else {
      for (uint64_t i = 0; i < count; ++i) {
        memory_.read(first + (i * axis_.stride), std::span(packed_).subspan(i * size_, size_));
      }
    }
    normalise(view_, packed_);
    return packed_;
  }

 private:
  bool reads_gaps() const { return axis_.distance() <= kWidestGapRead; }

  Memory& memory_;
  const View& view_;
  Axis axis_;
  uint64_t size_;
  std::vector<std::byte> packed_;
  std::vector<std::byte> spread_;
};

// Cuts views of one shape into blocks. A block is some of one dimension, and all of those after it.
class Blocks {
 public:
  explicit Blocks(const View& view) : slab_(view.count()), most_(kBlockBytes / view.dtype.size) {
    for (; slab_ > 0 && cut_ < view.shape.size(); ++cut_) {
      slab_ /= static_cast<uint64_t>(view.shape[cut_]);
      if (slab_ <= std::max<uint64_t>(most_, 1)) break;
    }
  }

  // Fills `buffer` with the block that starts at `position`, and returns its number of elements.
  uint64_t read(Memory& memory, const View& view, uint64_t position,
                std::vector<std::byte>& buffer) const {
    View block = view;
    block.data = element_address(view, position);
    if (!view.shape.empty()) {
      std::fill_n(block.shape.begin(), cut_, 1);
      block.shape[cut_] = std::min(view.shape[cut_] - unravel(position, view.shape)[cut_],
                                   static_cast<int64_t>(std::max<uint64_t>(most_ / slab_, 1)));
    }
    const uint64_t size = view.dtype.size;
    buffer.resize(block.count() * size);
    for_each_run(memory, block, [&](const Run& run) {
      const uint64_t piece = run.step == 1 ? run.elements.size() : size;
      for (uint64_t at = 0; at < run.elements.size(); at += piece) {
        std::memcpy(&buffer[(run.position * size) + (at * run.step)], &run.elements[at], piece);
      }
    });
    return block.count();
  }

 private:
  size_t cut_ = 0;
  uint64_t slab_;
  uint64_t most_;
};

}  // namespace

bool has_numbers(const View& view) {
  return view.has_values() && view.dtype.kind != DType::Kind::kOpaque;
}

void require_numbers(const View& view) {
  view.require_values();
  if (!has_numbers(view))
    throw Error("that takes numbers, and this {} holds {}.", view.kind, view.dtype.name);
}

Address element_address(const View& view, uint64_t position) {
  Address address = view.data;
  const std::vector<int64_t> index = unravel(position, view.shape);
  for (size_t i = 0; i < index.size(); ++i) {
    address = address + (static_cast<uint64_t>(index[i]) * static_cast<uint64_t>(view.strides[i]));
  }
  return address;
}

bool is_masked(Memory& memory, const View& view, uint64_t position) {
  return view.mask && read_element(memory, *view.mask, position).at(0) != std::byte{0};
}

std::vector<std::byte> read_element(Memory& memory, const View& view, uint64_t position) {
  auto element = memory_of(memory, view)
                     .read_array<std::byte>(element_address(view, position), view.dtype.size);
  normalise(view, element);
  return element;
}

void for_each_run(Memory& memory, const View& view, const std::function<void(const Run&)>& visit,
                  const Progress& progress) {
  view.require_values();
  const uint64_t total = view.count();
  if (total == 0) return;
  const std::vector<Axis> axes = axes_in_memory_order(view);
  const Axis inner = axes.front();
  RunReader reader(memory, view, inner);
  for (uint64_t line = 0; line < total / inner.size; ++line) {
    Address start = view.data;
    uint64_t position = 0;
    uint64_t rest = line;
    for (const Axis& axis : std::span(axes).subspan(1)) {
      start = start + (rest % axis.size * axis.stride);
      position += rest % axis.size * axis.step;
      rest /= axis.size;
    }
    for (uint64_t done = 0; done < inner.size;) {
      check_interrupt();
      const uint64_t count = std::min(reader.longest(), inner.size - done);
      visit({reader.read(start + (done * inner.stride), count), position + (done * inner.step),
             inner.step});
      done += count;
      if (progress) progress((line * inner.size) + done, total);
    }
  }
}

void for_each_block(Memory& memory, const View& view, const std::function<void(Bytes)>& visit,
                    const Progress& progress) {
  view.require_values();
  const uint64_t total = view.count();
  const Blocks blocks(view);
  std::vector<std::byte> buffer;
  for (uint64_t position = 0; position < total;) {
    position += blocks.read(memory, view, position, buffer);
    visit(buffer);
    if (progress) progress(position, total);
  }
}

void for_each_masked_block(Memory& memory, const View& view,
                           const std::function<void(Bytes, Bytes)>& visit,
                           const Progress& progress) {
  view.require_values();
  const Blocks blocks(view);
  std::vector<std::byte> mask;
  uint64_t position = 0;
  const auto with_mask = [&](Bytes elements) {
    position += blocks.read(memory, *view.mask, position, mask);
    visit(elements, mask);
  };
  for_each_block(memory, view, with_mask, progress);
}

void for_each_unmasked_run(Memory& memory, const View& view,
                           const std::function<void(const Run&)>& visit, const Progress& progress) {
  const size_t size = view.dtype.size;
  uint64_t position = 0;
  const auto split = [&](Bytes elements, Bytes mask) {
    for (size_t first = 0; first < mask.size();) {
      size_t end = first;
      while (end < mask.size() && mask[end] == std::byte{0}) ++end;
      if (end > first)
        visit({elements.subspan(first * size, (end - first) * size), position + first});
      first = end + 1;
    }
    position += mask.size();
  };
  for_each_masked_block(memory, view, split, progress);
}

}  // namespace pyext::tensor

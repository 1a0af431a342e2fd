#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "inspect/tensor/png.h"
#include "inspect/tensor/repeats.h"
#include "inspect/tensor/statistics.h"
#include "support/interrupt.h"
#include "support/new_file.h"

namespace pyext::tensor {
namespace {

using Colour = std::array<uint8_t, 3>;

constexpr uint64_t kLargestSide = 1024;
constexpr uint64_t kSmallestSide = 256;
constexpr Colour kNanColour{255, 0, 255};
constexpr Colour kInfColour{255, 0, 0};
constexpr Colour kMaskedColour{128, 128, 128};
constexpr std::array<Colour, 4> kHeat{
    {{15, 15, 70}, {25, 110, 150}, {80, 190, 110}, {250, 240, 90}}};

// The size and the stride of each dimension that counts, with the colour channels last.
std::vector<std::pair<int64_t, int64_t>> axes_of(const View& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t i = 0; i < view.shape.size(); ++i) {
    if (view.shape[i] != 1) axes.emplace_back(view.shape[i], view.strides[i]);
  }
  const auto is_colour = [](const auto& axis) { return axis.first == 3; };
  if (axes.size() == 3 && is_colour(axes[0]) && !is_colour(axes[2])) {
    std::ranges::rotate(axes, axes.begin() + 1);
  }
  return axes;
}

// The view as rows, columns and one or three channels.
View as_picture(const View& view) {
  require_numbers(view);
  auto axes = axes_of(view);
  if (view.count() == 0) throw Error("an empty tensor makes no image.");
  if (!has_picture_shape(view)) {
    throw Error(
        "an image needs a shape of [H, W], [3, H, W] or [H, W, 3], not {}. Take a slice, as in "
        "x[0].",
        index_text(view.shape));
  }
  while (axes.size() < 2) axes.insert(axes.begin(), {1, 0});
  axes.resize(3, {1, 0});
  View picture = view;
  picture.shape = {axes[0].first, axes[1].first, axes[2].first};
  picture.strides = {axes[0].second, axes[1].second, axes[2].second};
  if (view.mask) picture.mask = std::make_shared<View>(as_picture(*view.mask));
  return picture;
}

// A cell is the mean of the elements that fall into it. One NaN or infinity among them shows.
struct Cells {
  uint64_t rows = 0;
  uint64_t columns = 0;
  uint64_t channels = 0;
  bool shrunk = false;
  std::vector<double> means;
  std::vector<uint64_t> unmasked;  // how many elements of each cell; empty if there is no mask
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
};

// A cell has `shrink` rows and columns of elements, or fewer at the edges.
void add_elements(Memory& memory, const View& picture, uint64_t shrink, Cells& cells,
                  const Progress& progress) {
  const auto height = static_cast<uint64_t>(picture.shape[0]);
  const auto width = static_cast<uint64_t>(picture.shape[1]);
  const size_t size = picture.dtype.size;
  const auto add = [&](const Run& run) {
    for (size_t i = 0; i < run.elements.size() / size; ++i) {
      const uint64_t position = run.position + (i * run.step);
      const uint64_t row = position / cells.channels / width / shrink;
      const uint64_t column = position / cells.channels % width / shrink;
      const uint64_t members =
          std::min(shrink, height - (row * shrink)) * std::min(shrink, width - (column * shrink));
      const double value = real_value(picture.dtype, run.elements.subspan(i * size, size));
      // Infinities of both signs must not add up to a NaN.
      cells.means[(((row * cells.columns) + column) * cells.channels) +
                  (position % cells.channels)] +=
          std::isinf(value) ? std::abs(value) : value / static_cast<double>(members);
    }
  };
  for_each_run(memory, picture, add, progress);
}

void add_unmasked_elements(Memory& memory, const View& picture, uint64_t shrink, Cells& cells,
                           const Progress& progress) {
  const auto width = static_cast<uint64_t>(picture.shape[1]);
  const size_t size = picture.dtype.size;
  cells.unmasked.resize(cells.means.size());
  const auto add = [&](const Run& run) {
    for (size_t i = 0; i < run.elements.size() / size; ++i) {
      const uint64_t pixel = (run.position + i) / cells.channels;
      const uint64_t place = (pixel / width / shrink * cells.columns) + (pixel % width / shrink);
      const uint64_t cell = (place * cells.channels) + ((run.position + i) % cells.channels);
      const double value = real_value(picture.dtype, run.elements.subspan(i * size, size));
      const auto count = static_cast<double>(++cells.unmasked[cell]);
      double& mean = cells.means[cell];
      const bool is_finite = std::isfinite(value) && std::isfinite(mean);
      mean += is_finite ? (value / count) - (mean / count) : std::abs(value);
    }
  };
  for_each_unmasked_run(memory, picture, add, progress);
}

double mean_of(Memory& memory, const View& block) {
  const Statistics statistics = measure(memory, block, {}, Sampling::kNone);
  if (statistics.nan.count > 0) return std::numeric_limits<double>::quiet_NaN();
  return statistics.inf.count > 0 ? std::numeric_limits<double>::infinity()
                                  : static_cast<double>(statistics.mean);
}

// For a broadcast or overlapping view, in which many cells cover the same memory.
void add_distinct_cells(Memory& memory, const View& picture, uint64_t shrink, Cells& cells,
                        const Progress& progress) {
  std::map<std::tuple<Address, int64_t, int64_t>, double> known;
  View block = picture;
  for (uint64_t cell = 0; cell < cells.means.size(); ++cell) {
    check_interrupt();
    const std::array<uint64_t, 3> first{cell / cells.channels / cells.columns * shrink,
                                        cell / cells.channels % cells.columns * shrink,
                                        cell % cells.channels};
    block.data = picture.data;
    for (size_t i = 0; i < first.size(); ++i) {
      block.data = block.data + (first.at(i) * static_cast<uint64_t>(picture.strides[i]));
      block.shape[i] = static_cast<int64_t>(
          std::min(i < 2 ? shrink : 1, static_cast<uint64_t>(picture.shape[i]) - first.at(i)));
    }
    const auto [mean, is_new] = known.try_emplace({block.data, block.shape[0], block.shape[1]});
    if (is_new) mean->second = mean_of(memory, block);
    cells.means[cell] = mean->second;
    if (is_new && progress) progress(cell, cells.means.size());
  }
}

Cells gather(Memory& memory, const View& picture, const Progress& progress) {
  // Measuring a cell by itself costs about as much as adding this many elements.
  constexpr uint64_t kLeastRepeats = 64;
  const auto height = static_cast<uint64_t>(picture.shape[0]);
  const auto width = static_cast<uint64_t>(picture.shape[1]);
  const uint64_t shrink = (std::max(height, width) + kLargestSide - 1) / kLargestSide;
  Cells cells{(height + shrink - 1) / shrink, (width + shrink - 1) / shrink,
              static_cast<uint64_t>(picture.shape[2]), shrink > 1};
  cells.means.resize(cells.rows * cells.columns * cells.channels);
  const bool repeats =
      cells.shrunk && picture.count() / Repeats(picture).stored().count() >= kLeastRepeats;
  const auto add_all = repeats ? add_distinct_cells : add_elements;
  (picture.mask ? add_unmasked_elements : add_all)(memory, picture, shrink, cells, progress);
  for (size_t cell = 0; cell < cells.means.size(); ++cell) {
    const double mean = cells.means[cell];
    if (!std::isfinite(mean) || (picture.mask && cells.unmasked[cell] == 0)) continue;
    cells.min = std::min(cells.min, mean);
    cells.max = std::max(cells.max, mean);
  }
  if (cells.min > cells.max) cells.min = cells.max = 0;
  // Pictures usually span 0 to 1, or as integers 0 to 255.
  if (cells.channels == 3 && cells.min >= 0) {
    cells.min = 0;
    cells.max = std::max(cells.max, picture.dtype.is_integer() ? 255.0 : 1.0);
  }
  return cells;
}

// `first` is the cell of the pixel's first channel.
Colour colour_of(const Cells& cells, uint64_t first) {
  const auto cell = std::span(cells.means).subspan(first, cells.channels);
  if (std::ranges::any_of(cell, [](double v) { return std::isnan(v); })) return kNanColour;
  if (std::ranges::any_of(cell, [](double v) { return std::isinf(v); })) return kInfColour;
  if (!cells.unmasked.empty() &&
      std::ranges::count(std::span(cells.unmasked).subspan(first, cells.channels), 0U) > 0) {
    return kMaskedColour;
  }
  const auto level = [&](double value) {
    const long double range = static_cast<long double>(cells.max) - cells.min;
    return range > 0 ? static_cast<double>((static_cast<long double>(value) - cells.min) / range)
                     : 0;
  };
  Colour colour{};
  for (size_t i = 0; i < colour.size(); ++i) {
    const double heat = level(cell[0]) * (kHeat.size() - 1);
    const size_t low = std::min(static_cast<size_t>(heat), kHeat.size() - 2);
    const double value = cell.size() == 3 ? level(cell[i]) * 255
                                          : std::lerp(kHeat.at(low).at(i), kHeat.at(low + 1).at(i),
                                                      heat - static_cast<double>(low));
    colour.at(i) = static_cast<uint8_t>(std::lround(value));
  }
  return colour;
}

std::string encode(const std::vector<Colour>& pixels, uint64_t width) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(width);
  image.height = static_cast<png_uint_32>(pixels.size() / width);
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = (pixels.size() * 4) + 4096;
  std::string content(size, '\0');
  if (!png_image_write_to_memory(&image, content.data(), &size, 0, pixels.data(), 0, nullptr)) {
    throw Error("cannot encode the image: {}", std::data(image.message));
  }
  content.resize(size);
  return content;
}

}  // namespace

bool has_picture_shape(const View& view) {
  const auto axes = axes_of(view);
  return axes.size() < 3 || (axes.size() == 3 && axes[2].first == 3);
}

Png draw_png(Memory& memory, const View& view, const Progress& progress) {
  const Cells cells = gather(memory, as_picture(view), progress);
  const uint64_t zoom = std::max<uint64_t>(1, kSmallestSide / std::max(cells.rows, cells.columns));
  std::vector<Colour> pixels;
  for (uint64_t y = 0; y < cells.rows * zoom; ++y) {
    for (uint64_t x = 0; x < cells.columns * zoom; ++x) {
      const uint64_t first = ((y / zoom * cells.columns) + (x / zoom)) * cells.channels;
      pixels.push_back(colour_of(cells, first));
    }
  }
  const bool heat = cells.channels == 1;
  return {encode(pixels, cells.columns * zoom),
          fmt::format("{} by {} {}", cells.columns * zoom, cells.rows * zoom,
                      heat ? "heat map" : "RGB picture"),
          cells.shrunk,
          fmt::format("{:.4g} is {}, {:.4g} is {}, NaN magenta, Inf red{}", cells.min,
                      heat ? "dark blue" : "black", cells.max, heat ? "yellow" : "white",
                      view.mask ? ", masked grey" : "")};
}

std::string save_png(Memory& memory, const View& view, const std::string& path,
                     const Progress& progress) {
  as_picture(view);  // A wrong shape is reported before a wrong path.
  NewFile file(path);
  const Png png = draw_png(memory, view, progress);
  file.write(png.content);
  file.commit();
  return fmt::format("Saved a {} to {}{}: {}.", png.kind, path,
                     png.is_shrunk ? ", each pixel a mean" : "", png.legend);
}

}  // namespace pyext::tensor

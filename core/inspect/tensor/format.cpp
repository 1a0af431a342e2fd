#include "inspect/tensor/format.h"

#include <algorithm>

#include "inspect/tensor/properties.h"
#include "inspect/tensor/reader.h"

namespace pyext::tensor {
namespace {

constexpr uint64_t kSummaryValues = 6;
constexpr size_t kLineWidth = 100;

std::string first_values(Memory& memory, const View& view) {
  if (!shows_elements(view)) return "no values, as " + view.why_no_values;
  if (view.count() == 0) return "empty";
  std::string text;
  for (uint64_t position = 0; position < std::min(view.count(), kSummaryValues); ++position) {
    if (position > 0) text += ", ";
    try {
      text += element_at(memory, view, position);
    } catch (const ReadError& error) {
      return text + error.what();
    }
  }
  return view.count() > kSummaryValues ? text + ", …" : text;
}

// In elements, unless they do not divide.
std::string strides_text(const View& view) {
  const auto size = static_cast<int64_t>(view.dtype.size);
  std::vector<int64_t> strides = view.strides;
  if (std::ranges::any_of(strides, [&](int64_t stride) { return stride % size != 0; })) {
    return "bytes" + index_text(strides);
  }
  for (int64_t& stride : strides) stride /= size;
  return index_text(strides);
}

std::string facts(const View& view) {
  std::string text = view.kind;
  if (view.has_shape) text += " " + index_text(view.shape);
  for (const std::string& word : {view.dtype.name, view.device}) {
    if (!word.empty()) text += " " + word;
  }
  if (view.has_values() && !view.is_contiguous()) text += " strides=" + strides_text(view);
  if (view.mask) text += " masked";
  if (view.requires_grad) text += " requires_grad";
  if (!view.grad_fn.empty()) text += " grad_fn=" + view.grad_fn;
  return text;
}

// Lays out the elements in nested brackets, in two passes: the first finds how wide they are.
class Grid {
 public:
  Grid(Memory& memory, const View& view)
      : memory_(memory), view_(view), cut_(view.count() > kMostShownWhole) {}

  std::string text() {
    for (int pass = 0; pass < 2; ++pass) {
      out_.clear();
      shown_ = 0;
      add(0, 0);
    }
    return out_ + "\n";
  }

 private:
  void add(size_t dimension, uint64_t position) {
    if (dimension == view_.shape.size()) {
      const std::string value = element_at(memory_, view_, position);
      width_ = std::max(width_, value.size());
      out_ += fmt::format("{:>{}}", value, has_numbers(view_) ? width_ : 0);
      ++shown_;
      return;
    }
    const int64_t size = view_.shape[dimension];
    out_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) separate(dimension);
      // Many short dimensions have no middles to leave out.
      const bool enough = i > 0 && cut_ && shown_ >= 2 * kMostShownWhole;
      if (enough || (cut_ && i == kEdge && size > 2 * kEdge)) {
        out_ += "...";
        i = enough ? size : size - kEdge - 1;
      } else {
        add(dimension + 1, (position * static_cast<uint64_t>(size)) + static_cast<uint64_t>(i));
      }
    }
    out_ += ']';
  }

  void separate(size_t dimension) {
    const size_t below = view_.shape.size() - 1 - dimension;
    const size_t column = out_.size() - (out_.rfind('\n') + 1);
    if (below == 0 && column + width_ + 4 <= kLineWidth) {
      out_ += ", ";
    } else {
      out_.append(",").append(below > 1 ? 2 : 1, '\n').append(dimension + 1, ' ');
    }
  }

  Memory& memory_;
  const View& view_;
  bool cut_;
  size_t width_ = 0;
  uint64_t shown_ = 0;
  std::string out_;
};

}  // namespace

bool shows_elements(const View& view) {
  return view.has_values() || properties_of(view).element_text();
}

std::string element_at(Memory& memory, const View& view, uint64_t position) {
  const Properties& library = properties_of(view);
  if (is_masked(memory, view, position)) return std::string(library.masked_text());
  if (library.element_text()) return library.element_text()(element_address(view, position));
  return element_text(view.dtype, read_element(memory, view, position));
}

std::string summary(Memory& memory, const View& view) {
  return fmt::format("<{}: {}>", facts(view), first_values(memory, view));
}

std::string heading(const View& view) {
  return fmt::format("<{}>", facts(view));
}

std::vector<std::pair<std::string, std::string>> properties(Memory& memory, const View& view) {
  std::vector<std::pair<std::string, std::string>> all{
      {"shape", view.has_shape ? index_text(view.shape) : ""},
      {"dtype", view.dtype.name},
      {"device", view.device},
      {"strides", view.has_values() ? strides_text(view) : ""},
      {"requires_grad", view.requires_grad ? "True" : "False"},
      {"grad_fn", view.grad_fn},
      {"values", first_values(memory, view)}};
  std::erase_if(all, [](const auto& property) { return property.second.empty(); });
  return all;
}

std::string elements_text(Memory& memory, const View& view) {
  if (!shows_elements(view)) view.require_values();
  return view.count() == 0 ? "[]\n" : Grid(memory, view).text();
}

}  // namespace pyext::tensor

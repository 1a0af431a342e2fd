#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace pyext::heap {

// Zeroed memory straight from the kernel. It grows without a copy, and in huge pages once it is
// large. With millions of items, the copies and the page faults of a std::vector take a third of
// the time of a survey.
class Pages {
 public:
  Pages() = default;
  Pages(Pages&& other) noexcept { swap(other); }
  Pages& operator=(Pages&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Pages();

  // Throws std::bad_alloc.
  void grow_to(size_t bytes);
  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  void swap(Pages& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  void* data_ = nullptr;
  size_t size_ = 0;
};

// An array with an item for each node or edge.
template <class T>
class FlatArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  FlatArray() = default;
  // Of zeros.
  explicit FlatArray(size_t size) : size_(size) { pages_.grow_to(size * sizeof(T)); }
  FlatArray(size_t size, T value) : FlatArray(size) { std::fill(begin(), end(), value); }

  [[gnu::always_inline]] void push_back(T value) {
    if ((size_ + 1) * sizeof(T) > pages_.size()) [[unlikely]]
      pages_.grow_to((size_ + 1) * 2 * sizeof(T));
    begin()[size_++] = value;
  }
  void shorten_to(size_t size) { size_ = size; }

  size_t size() const { return size_; }
  T* begin() { return static_cast<T*>(pages_.data()); }
  T* end() { return begin() + size_; }
  const T* begin() const { return static_cast<const T*>(pages_.data()); }
  const T* end() const { return begin() + size_; }
  T& operator[](size_t index) { return begin()[index]; }
  const T& operator[](size_t index) const { return begin()[index]; }

 private:
  Pages pages_;
  size_t size_ = 0;
};

}  // namespace pyext::heap

#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

namespace pyext {

// The unit in which pyext copies memory. The pages of every supported machine are multiples of it.
inline constexpr size_t kPageBytes = 4096;
using Page = std::array<std::byte, kPageBytes>;

// Room for copies of pages. It gets that from the kernel in blocks that are ready for use: a page
// fault costs more than to read a page from another process.
class PagePool {
 public:
  // Its content is undefined.
  Page* take();
  void give_back_last() { --taken_; }
  // Takes all pages back, to hand them out again.
  void reset() { taken_ = 0; }

 private:
  static constexpr size_t kPagesInBlock = 64;
  using Block = std::array<Page, kPagesInBlock>;
  struct Unmap {
    void operator()(Block* block) const;
  };

  std::vector<std::unique_ptr<Block, Unmap>> blocks_;
  size_t taken_ = 0;
};

}  // namespace pyext

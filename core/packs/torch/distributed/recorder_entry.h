#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "inspect/cpython/frames.h"
#include "inspect/stack/collectives.h"
#include "inspect/stack/stack.h"
#include "packs/torch/layout.h"

namespace pyext::torch::distributed {

struct RecordedEntry {
  std::string group;
  std::string description;
  std::string backend;
  Operation operation;  // without its state, and with its peer as a number within the group
};

// Decodes the entries of a recorder. It remembers code objects by their addresses, so keep one only
// for one look at a ring.
class EntryReader {
 public:
  // `layout` must describe torch.distributed. `python` may be null.
  EntryReader(Memory& memory, const torch::Layout& layout, const cpython::Python* python);

  // Throws ReadError if the entry is damaged.
  RecordedEntry read(Remote<c10d::Entry> entry);

 private:
  std::string text_at(Address string);
  std::vector<int64_t> numbers_in(const SmallVector& vector, uint64_t item_size);
  std::vector<Operand> operands(const SmallVector& ranks, const libstdcxx::StdVector& dtypes,
                                std::span<const int64_t>& sizes);
  SourcePlace own_place(Remote<c10d::Traceback> traceback);
  std::shared_ptr<const Site> site_at(const cpython::Python& python, cpython::Object code,
                                      int offset);

  Memory& memory_;
  const Layout& layout_;
  const torch::Layout::Names& dtypes_;
  std::optional<cpython::Python> python_;  // that reads through memory_
  std::unordered_map<Address, cpython::Code> codes_;
  std::map<std::pair<Address, int>, std::shared_ptr<const Site>> sites_;
};

}  // namespace pyext::torch::distributed

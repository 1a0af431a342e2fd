#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/values/stop.h"

namespace pyext::dynamic_linking {

// What is left of the last line that a Python process wrote to standard error, as it exits.
//
// If that stream is a file, the line is at its end. Otherwise it is at the start of the buffer of
// sys.stderr, which is flushed after each line. The buffer has been freed by now, so it is found by
// a search of the heap. With `python -u` there is no buffer.
class LastOutput {
 public:
  LastOutput(Stop& stop, const ProcessStacks& stacks);

  // Whether the last line is known to end with `text`.
  bool ends_with(std::string_view text) const;
  // A cheap test: false if the last line cannot be shown to contain `text`.
  bool may_have(std::string_view text) const;
  // Where the last line cannot be had: whether the interpreter seems to have printed an exception
  // with this message, at any time.
  bool has_shown_exception(const std::string& message) const;

  // The process's anonymous memory, as much as is worth searching.
  std::span<const AddressRange> malloc_heap() const { return malloc_heap_; }
  std::span<const AddressRange> other_heaps() const { return other_heaps_; }

 private:
  void read_mappings(int pid);
  std::vector<Address> find_near_buffer(std::string_view text) const;
  // Whether the line that holds `address` was the last one written to the buffer.
  bool starts_buffer(Address address) const;

  Process& process_;
  int python_minor_ = 0;
  bool free_threaded_;
  bool is_unbuffered_ = false;
  std::string end_of_file_;  // empty unless the stream is a file
  std::vector<AddressRange> malloc_heap_;
  std::vector<AddressRange> other_heaps_;
};

}  // namespace pyext::dynamic_linking

#pragma once

#include <span>
#include <string>

#include "platform/memory/address.h"
#include "platform/memory/page_pool.h"

namespace pyext {

// Where a target's bytes come from. Every read of a target's memory ends in one of these methods,
// so a wrapper around them sees all that pyext has looked at. Decoders use Memory instead.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  // Returns how many bytes, from the first on, could be read.
  virtual size_t read(Address address, std::span<std::byte> out) = 0;

  // A source that holds a copy of the page can save its reader another. It lasts as long as the
  // source does. Null says nothing about the page.
  virtual const Page* lend_page(Address /*start*/) { return nullptr; }

  // A core file may omit memory that maps a file, and the file may have changed since. Returns the
  // path of the file for such an address, and otherwise an empty string.
  virtual std::string omitted_file(Address /*address*/) { return ""; }
  // Reads from that file as it is now. Returns how many bytes it read, up to the mapping's end.
  virtual size_t read_omitted(Address /*address*/, std::span<std::byte> /*out*/) { return 0; }

  // Whether the process had memory here that a snapshot does not hold.
  virtual bool is_unsaved(Address /*address*/) { return false; }
  // Whether it is to get each read as it is, and not reads of whole pages for a cache.
  virtual bool wants_exact_reads() { return false; }

  // Only cuda-gdb can read a GPU's memory, and only while it knows a context on the GPU.
  virtual bool has_device_memory() { return false; }
  // Reads all of the bytes, or returns false.
  virtual bool read_device(Address /*address*/, std::span<std::byte> /*out*/) { return false; }
};

}  // namespace pyext

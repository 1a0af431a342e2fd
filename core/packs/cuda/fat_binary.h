#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "platform/elf/elf_file.h"
#include "platform/memory/memory.h"

// The device code that nvcc embeds in a program or library.
namespace pyext::cuda {

enum class Debugging : uint8_t { kNone, kLineInfo, kFull };

// "-G", "-lineinfo" or "neither".
std::string_view flag_of(Debugging debugging);

// One file's code for one architecture.
struct Image {
  bool is_ptx = false;
  uint32_t number = 0;       // 90 for sm_90a
  std::string architecture;  // "sm_90a", or for PTX "compute_90"
  Debugging debugging = Debugging::kNone;
  std::vector<std::string> kernels;  // mangled
  std::string file_names;  // text in which the names of its sources occur, if it has lines
  std::string problem;     // why it could not be read
};

bool has_device_code(const ElfFile& elf);
// In bytes, as stored in the file.
uint64_t device_code_size(const ElfFile& elf);

// Holds one image at a time, as a library can have gigabytes of them. With `headers_only` it
// unpacks none, and gives only their architectures. Throws an Error if the list itself is damaged.
void for_each_image(const ElfFile& elf, const std::function<void(const Image&)>& visit,
                    bool headers_only = false);
void for_each_image(Bytes section, const std::function<void(const Image&)>& visit,
                    bool headers_only);

// A module is what a program gives the driver to load: a cubin, a fat binary or PTX. These return
// the mangled names of its kernels, and throw an Error if it cannot be read.
std::set<std::string> kernels_of_module(std::string_view content);
std::set<std::string> kernels_of_module(Memory& memory, Address module);

}  // namespace pyext::cuda

#pragma once

#include "platform/runtime/cxx_runtime.h"

// LLVM's C++ library, with libc++abi. tests/e2e/test_runtimes.py checks this against the real one.
namespace pyext::libcxx {

inline constexpr CxxRuntime kRuntime{.tag = 0x434c4e47432b2b00,  // "CLNGC++"
                                     .dependent_tag = 0x434c4e47432b2b01,
                                     .tag_offset = 96,
                                     .type_offset = 16,
                                     .object_offset = 8,
                                     .header_size = 128,
                                     .string_type = "std::__1::basic_string<char,",
                                     .string_text = [](Memory& memory, Address string) {
                                       // A short string lies in the object, after a byte whose
                                       // low bit is clear.
                                       const bool is_long = (memory.read<uint8_t>(string) & 1) != 0;
                                       return is_long ? memory.read<Address>(string + (2 * kWord))
                                                      : string + 1;
                                     }};

}  // namespace pyext::libcxx

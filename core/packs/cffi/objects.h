#pragma once

#include <array>
#include <string_view>

#include "inspect/cpython/types.h"

namespace pyext::cffi {

inline constexpr std::string_view kModuleFile = "_cffi_backend.";

// What follows the object header in a CDataObject and a CTypeDescrObject, since cffi 1.0.
struct CData {
  cpython::Object type;
  Address data;
  cpython::Object weak_references;
  uint64_t length;  // only of an array whose type has none
};
struct CType {
  int64_t name_size;
  cpython::Object item;
  std::array<Address, 4> others;
  int64_t size;  // -1 if it is not known
  int64_t length;
  uint32_t flags;
};
inline constexpr uint32_t kArrayFlag = 0x20;
inline constexpr uint32_t kFunctionFlag = 0x100;

inline bool is_c_data(const cpython::Type& type) {
  return type.derives_from("_cffi_backend._CDataBase") || type.derives_from("_cffi_backend.CData");
}

}  // namespace pyext::cffi

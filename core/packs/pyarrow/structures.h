#pragma once

#include <cstdint>

#include "platform/runtime/libstdcxx.h"

// The starts of Arrow's classes of these names.
namespace pyext::pyarrow {

struct ChunkedArray {
  libstdcxx::StdVector chunks;
  libstdcxx::SharedPointer type;
  uint64_t length;
};

struct ArrayData {
  libstdcxx::SharedPointer type;
  uint64_t length;
  int64_t null_count;  // negative if it has not been counted
  uint64_t offset;
  libstdcxx::StdVector buffers;
  libstdcxx::StdVector children;
  libstdcxx::SharedPointer dictionary;
};

struct ArrowBuffer {
  Address virtual_table;
  uint8_t is_mutable;
  uint8_t is_on_host;
  Address data;
  uint64_t size;
  uint64_t capacity;
};

// The only class of tables in Arrow. A SimpleRecordBatch is alike, but its columns are ArrayData.
struct SimpleTable {
  Address virtual_table;
  libstdcxx::SharedPointer schema;
  uint64_t rows;
  libstdcxx::StdVector columns;
};

}  // namespace pyext::pyarrow

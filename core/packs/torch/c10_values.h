#pragma once

#include <string>
#include <vector>

#include "packs/torch/tensors.h"
#include "platform/elf/cursor.h"

// The text of c10's value types, each from its own bytes. All throw an Error for bytes that cannot
// be one, or if there is no layout.
namespace pyext::torch {

std::string sym_int_text(int64_t bits);
std::string scalar_type_text(Tensors& torch, Bytes value);
std::string device_text(Tensors& torch, Bytes value);
std::string key_set_text(Tensors& torch, Bytes value);
std::string scalar_text(Tensors& torch, Bytes value);
std::string ivalue_text(Tensors& torch, Bytes value);

// The summary of the tensor whose TensorImpl is at `impl`, or what is wrong with it.
std::string tensor_text(Tensors& torch, Address impl);

// The TensorImpl of an IValue; null if it holds something else.
Address tensor_in_ivalue(Tensors& torch, Bytes value);

// The IValues of the c10::List whose implementation is at `list`, up to `limit` of them.
std::vector<std::vector<std::byte>> list_items(Tensors& torch, Address list, size_t limit);

}  // namespace pyext::torch

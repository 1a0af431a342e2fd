#include "packs/torch/python_referents.h"

#include <algorithm>

#include "support/log.h"

namespace pyext::torch {
namespace {

// Spares a read for most words that are counts or flags.
bool could_be_pointer(Address word) {
  constexpr uint64_t kLowest = 0x10000;
  return word.value() >= kLowest && word.value() % kWord == 0 && word.value() >> 56 == 0;
}

std::vector<Address> two_words_at(Memory& memory, Address start) {
  return memory.words({start, start + (2 * kWord)}, 2);
}

}  // namespace

bool PythonReferents::is_object(Address candidate) try {
  if (!could_be_pointer(candidate)) return false;
  types_.of(cpython::Object(candidate));
  return true;
} catch (const ReadError& error) {
  log::trace("a member of torch's is no Python object: {}", error.what());
  return false;
}

// Older releases mark the lowest bit while the C++ object owns the Python object.
cpython::Object PythonReferents::wrapper(Address owner, Words members) {
  const uint64_t header = types_.python().layout.object.header_size;
  for (const Address word : members) {
    const Address object(word.value() & ~uint64_t{1});
    if (could_be_pointer(object) &&
        std::ranges::count(two_words_at(tensors_.memory(), object + header), owner) > 0 &&
        is_object(object))
      return cpython::Object(object);
  }
  return {};
}

// A DataPtr has the data, a deleter and its context. The context of borrowed memory has the data
// again, and then a std::function that has captured the lender.
cpython::Object PythonReferents::lender(Words data_pointer) {
  if (data_pointer.size() < 3) return {};
  const Address data = data_pointer[0];
  const Address context = data_pointer[2];
  if (context == data || !could_be_pointer(context)) return {};
  const std::vector<Address> words = two_words_at(tensors_.memory(), context);
  const bool is_lent = !words.empty() && words[0] == data && is_object(words[1]);
  return is_lent ? cpython::Object(words[1]) : cpython::Object();
}

// Each class of hook that calls Python has its dict first.
cpython::Object PythonReferents::dict_of_hook(Address hook) {
  const bool calls_python =
      could_be_pointer(hook) &&
      tensors_.rtti().type_of(hook).name.starts_with("torch::autograd::PyFunction");
  return calls_python ? tensors_.memory().read<cpython::Object>(hook + kWord) : cpython::Object();
}

// They are in vectors of pointers.
std::vector<cpython::Object> PythonReferents::hooks_of_node(Words members) {
  constexpr size_t kMostHooks = 4096;
  std::vector<cpython::Object> dicts;
  for (size_t i = 0; i + 2 < members.size(); ++i) {
    const libstdcxx::StdVector list{members[i], members[i + 1], members[i + 2]};
    if (!could_be_pointer(list.begin) || list.end <= list.begin || list.capacity < list.end ||
        list.capacity > list.begin + (kMostHooks * kWord))
      continue;
    for (const Address hook : tensors_.memory().words({list.begin, list.end}, kMostHooks)) {
      if (const cpython::Object dict = dict_of_hook(hook)) dicts.push_back(dict);
    }
  }
  return dicts;
}

// The one that follows the accumulation of a gradient is in no vector.
std::vector<cpython::Object> PythonReferents::hooks_of_tensor(Words members) {
  std::vector<cpython::Object> dicts = hooks_of_node(members);
  for (const Address word : members) {
    if (const cpython::Object dict = dict_of_hook(word)) dicts.push_back(dict);
  }
  return dicts;
}

}  // namespace pyext::torch

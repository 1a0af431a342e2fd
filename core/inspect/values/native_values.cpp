#include "inspect/values/native_values.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/values/value.h"
#include "platform/memory/omitted_reads.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kMostChildren = 100;

// A Python object that is an array is described as that array, and any other one has no children.
Description description_of(Values& values, ValueContent content, bool with_children) {
  if (const auto* object = std::get_if<cpython::Object>(&content)) {
    auto view = values.view_of(*object);
    if (!view) return {values.repr(*object, kListedLength), {}};
    content = std::move(*view);
  }
  const Value value(values, std::move(content));
  Description description{value.summary(), {}};
  if (!with_children) return description;
  for (const auto& [name, child] : value.children(0, kMostChildren + 1))
    description.children.emplace_back(name, child.summary());
  if (description.children.size() > kMostChildren) description.children.back() = {"more", "…"};
  return description;
}

}  // namespace

ValueContent python_object(Values& /*values*/, Bytes bytes) {
  return leading<cpython::Object>(bytes);
}

std::vector<Printer> all_printers() {
  std::vector<Printer> printers = from_all_packs(&Knowledge::printers);
  printers.push_back({"(_object|PyObject) \\*", python_object});
  return printers;
}

bool has_children(const Printer& printer) {
  return !printer.text && printer.value != python_object;
}

std::optional<Description> describe(Values& values, const NativeValue& value, bool with_children) {
  const Printer printer = all_printers().at(value.printer);
  const Bytes bytes = bytes_of(value.bytes);
  if (printer.value == python_object && !values.has_python()) return std::nullopt;
  try {
    const OmittedReads omitted;
    if (printer.text) {
      // If the pack cannot read it, the debugger's own view of the members is better.
      std::string text = printer.text(values, bytes);
      return text.empty() ? std::nullopt : std::optional(Description{omitted.marked(text), {}});
    }
    Description description = description_of(values, printer.value(values, bytes), with_children);
    description.summary = omitted.marked(description.summary);
    return description;
  } catch (const EmptyOptional& empty) {
    return Description{empty.what(), {}};
  } catch (const ReadError& error) {
    return Description{error.what(), {}};
  } catch (const Error& error) {
    return Description{fmt::format("<{}>", error.what()), {}};
  }
}

std::optional<ValueContent> as_value(Values& values, const NativeValue& value) {
  const Printer printer = all_printers().at(value.printer);
  if (!printer.value) return std::nullopt;
  ValueContent held = printer.value(values, bytes_of(value.bytes));
  const auto* list = std::get_if<std::vector<ArrayHandle>>(&held);
  if (list && list->size() == kLongestArrayList) {
    throw Error("pyext indexes lists of fewer than {} tensors.", with_commas(kLongestArrayList));
  }
  return held;
}

ValueContent value_at(Values& values, Address address) {
  const Bytes pointer = std::as_bytes(std::span(&address, 1));
  values.memory().read<Address>(address);
  std::vector<AddressReader> readers = from_all_packs(&Knowledge::address_readers);
  readers.insert(readers.begin(), {"a Python object", python_object});
  std::vector<std::string_view> tried;
  for (const AddressReader& reader : readers) {
    tried.push_back(reader.what);
    try {
      ValueContent value = reader.value(values, pointer);
      if (const auto* object = std::get_if<cpython::Object>(&value)) values.types().of(*object);
      return value;
    } catch (const Error& error) {
      log::trace("an address is not that of {}: {}", reader.what, error.what());
    }
  }
  throw Error("{} is not the address of {} or {}.", hex(address),
              fmt::join(tried.begin(), tried.end() - 1, ", "), tried.back());
}

}  // namespace pyext

#include "inspect/values/native_values.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/tensor/format.h"
#include "platform/memory/omitted_reads.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kArraysInSummary = 8;
constexpr size_t kArraysAsChildren = 100;

std::vector<Printer> all_printers() {
  std::vector<Printer> printers = from_all_packs(&Knowledge::printers);
  printers.push_back({"(_object|PyObject) \\*", python_object});
  return printers;
}

class Describer {
 public:
  explicit Describer(Values& values) : values_(values) {}

  Description operator()(const tensor::View& view) const {
    return {tensor::summary(values_.memory(), view), tensor::properties(values_.memory(), view)};
  }

  Description operator()(const std::vector<ArrayHandle>& arrays) const {
    Description list;
    for (size_t i = 0; i < std::min(arrays.size(), kArraysAsChildren); ++i) {
      const std::string text = item_text(arrays[i]);
      if (i < kArraysInSummary) list.summary.append(i > 0 ? ", " : "").append(text);
      list.children.emplace_back(fmt::format("[{}]", i), text);
    }
    if (arrays.size() > kArraysAsChildren) list.children.emplace_back("more", "…");
    list.summary = "[" + list.summary + (arrays.size() > kArraysInSummary ? ", …]" : "]");
    return list;
  }

  Description operator()(cpython::Object object) const {
    if (const auto view = values_.view_of(object)) return (*this)(*view);
    return {values_.repr(object, kListedLength), {}};
  }

 private:
  std::string item_text(ArrayHandle array) const {
    try {
      return array ? tensor::summary(values_.memory(), values_.read_array(array)) : "nullopt";
    } catch (const ReadError& error) {
      return error.what();
    }
  }

  Values& values_;
};

}  // namespace

Value python_object(Values& /*values*/, Bytes bytes) {
  return leading<cpython::Object>(bytes);
}

std::vector<std::string_view> printer_patterns() {
  std::vector<std::string_view> patterns;
  std::ranges::transform(all_printers(), std::back_inserter(patterns), &Printer::pattern);
  return patterns;
}

std::optional<Description> describe(Values& values, const NativeValue& value) {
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
    Description description = std::visit(Describer(values), printer.value(values, bytes));
    description.summary = omitted.marked(description.summary);
    return description;
  } catch (const EmptyOptional& empty) {
    return Description{empty.what(), {}};
  } catch (const Error& error) {
    const std::string why = error.what();
    return Description{why.starts_with('<') ? why : "<" + why + ">", {}};
  }
}

std::optional<Value> as_value(Values& values, const NativeValue& value) {
  const Printer printer = all_printers().at(value.printer);
  if (!printer.value) return std::nullopt;
  Value held = printer.value(values, bytes_of(value.bytes));
  const auto* list = std::get_if<std::vector<ArrayHandle>>(&held);
  if (list && list->size() == kLongestArrayList) {
    throw Error("pyext indexes lists of fewer than {} tensors.", with_commas(kLongestArrayList));
  }
  return held;
}

Value value_at(Values& values, Address address) {
  const Bytes pointer = std::as_bytes(std::span(&address, 1));
  values.memory().read<Address>(address);
  std::vector<AddressReader> readers = from_all_packs(&Knowledge::address_readers);
  readers.insert(readers.begin(), {"a Python object", python_object});
  std::vector<std::string_view> tried;
  for (const AddressReader& reader : readers) {
    tried.push_back(reader.what);
    try {
      Value value = reader.value(values, pointer);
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

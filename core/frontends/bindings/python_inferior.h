#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>
#include <utility>

#include "inspect/target/debugger.h"
#include "inspect/target/inferior.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {

// A str of the debugger's Python as bytes. Paths may hold bytes that are not UTF-8.
struct RawText {
  std::string bytes;
};

}  // namespace pyext

template <>
struct pybind11::detail::type_caster<pyext::RawText> {
  PYBIND11_TYPE_CASTER(pyext::RawText, const_name("str"));
  bool load(handle source, bool /*convert*/) {
    value.bytes = source.attr("encode")("utf-8", "surrogateescape").cast<std::string>();
    return true;
  }
};

namespace pyext {

// Calls a plugin's adapter, whose methods the Adapter protocol in pyext_binding.py describes.
class PythonInferior final : public Inferior, public Debugger {
 public:
  explicit PythonInferior(pybind11::object adapter) : adapter_(std::move(adapter)) {}

  // The debugger's exceptions become Errors, but for Ctrl-C.
  template <class Result, class... Arguments>
  Result call(const char* method, const Arguments&... arguments) const {
    try {
      return adapter_.attr(method)(arguments...).template cast<Result>();
    } catch (pybind11::error_already_set& error) {
      if (error.matches(PyExc_KeyboardInterrupt)) throw Interrupted();
      throw Error(pybind11::str(error.value()).cast<RawText>().bytes);
    }
  }

  std::optional<Origin> origin() override {
    const auto found = call<std::optional<std::tuple<int, bool, RawText>>>("origin");
    if (!found) return std::nullopt;
    return Origin{std::get<0>(*found), std::get<1>(*found), std::get<2>(*found).bytes};
  }

  std::vector<Thread> threads() override {
    std::vector<Thread> threads;
    for (const int tid : call<std::vector<int>>("threads")) threads.push_back({tid, ""});
    return threads;
  }

  uint64_t stop_count() override { return call<uint64_t>("stop_count"); }

  int selected_thread() override { return call<int>("selected_thread"); }

  std::map<std::string, uint64_t> registers(int tid,
                                            const std::vector<std::string>& names) override {
    return call<std::map<std::string, uint64_t>>("registers", tid, names);
  }

  std::optional<SignalInfo> signal(int tid) override {
    const auto found = call<std::optional<std::tuple<int, int, uint64_t>>>("signal", tid);
    if (!found) return std::nullopt;
    return SignalInfo{std::get<0>(*found), std::get<1>(*found), Address(std::get<2>(*found))};
  }

  std::string read(Address address, size_t size) override {
    return call<std::string>("read", address.value(), size);
  }

  bool has_device_memory() override { return call<bool>("has_device_memory"); }

  std::string read_device(Address address, size_t size) override {
    return call<std::string>("read_device", address.value(), size);
  }

  std::optional<DeviceFocus> device_focus() override {
    using Index = std::array<uint32_t, 3>;
    using Frames = std::vector<std::tuple<RawText, RawText, int, uint64_t>>;
    const auto found = call<std::optional<std::tuple<Index, Index, Frames>>>("device_focus");
    if (!found) return std::nullopt;
    DeviceFocus focus{std::get<0>(*found), std::get<1>(*found), {}};
    for (const auto& [function, file, line, pc] : std::get<2>(*found))
      focus.frames.push_back({function.bytes, file.bytes, line, Address(pc)});
    return focus;
  }

  std::vector<Mapping> mappings() override {
    std::vector<Mapping> mappings;
    for (const auto& [start, end, offset, path] :
         call<std::vector<std::tuple<uint64_t, uint64_t, uint64_t, RawText>>>("mappings")) {
      mappings.push_back({{Address(start), Address(end)}, offset, path.bytes});
    }
    return mappings;
  }

  std::vector<std::string> files() override {
    std::vector<std::string> files;
    for (const RawText& file : call<std::vector<RawText>>("files")) files.push_back(file.bytes);
    return files;
  }

  Address selected_frame() override { return Address(call<uint64_t>("selected_frame")); }

  bool select_frame(Address sp, int depth) override {
    return call<bool>("select_frame", sp.value(), depth);
  }

  std::optional<NativeValue> evaluate(const std::string& expression) override {
    const auto found =
        call<std::optional<std::pair<size_t, std::string>>>("evaluate", printable(expression));
    if (!found) return std::nullopt;
    return NativeValue{found->first, found->second};
  }

  std::vector<Breakpoint> breakpoints() override {
    std::vector<Breakpoint> all;
    for (const auto& [number, location, enabled, hits, bound, temporary, ignore] :
         call<std::vector<std::tuple<int, RawText, bool, int, bool, bool, uint64_t>>>(
             "breakpoints")) {
      all.push_back({number, location.bytes, enabled, hits, bound, temporary, ignore});
    }
    return all;
  }

  int add_breakpoint(const std::string& location) override {
    return call<int>("add_breakpoint", printable(location));
  }
  void watch_loads(bool on) override { call<void>("watch_loads", on); }
  void set_traps(const std::vector<Address>& addresses) override {
    call<void>("set_traps", numbers(addresses));
  }
  bool set_watches(const std::vector<Address>& addresses) override {
    return call<bool>("set_watches", numbers(addresses));
  }
  void write(Address address, const std::string& bytes) override {
    call<void>("write", address.value(), pybind11::bytes(bytes));
  }
  void set_pc(Address pc) override { call<void>("set_pc", pc.value()); }
  std::vector<Address> loader_traps() override {
    std::vector<Address> addresses;
    for (const uint64_t each : call<std::vector<uint64_t>>("loader_traps"))
      addresses.emplace_back(each);
    return addresses;
  }
  bool defer_symbols() override { return call<bool>("defer_symbols"); }
  void read_symbols(const std::vector<Address>& addresses) override {
    call<void>("read_symbols", numbers(addresses));
  }

 private:
  static std::vector<uint64_t> numbers(const std::vector<Address>& addresses) {
    std::vector<uint64_t> values;
    values.reserve(addresses.size());
    for (const Address address : addresses) values.push_back(address.value());
    return values;
  }

  pybind11::object adapter_;
};

}  // namespace pyext

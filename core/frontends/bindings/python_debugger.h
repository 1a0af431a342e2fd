#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>
#include <utility>

#include "inspect/target/debugger.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {

// A str of the debugger's Python as bytes. Paths may hold bytes that are not UTF-8.
struct RawText {
  std::string bytes;
};

// What becomes a bytes object of the debugger's Python.
struct RawBytes {
  std::string_view bytes;
};

}  // namespace pyext

template <>
struct pybind11::detail::type_caster<pyext::RawBytes> {
  PYBIND11_TYPE_CASTER(pyext::RawBytes, const_name("bytes"));
  static handle cast(pyext::RawBytes source, return_value_policy /*policy*/, handle /*parent*/) {
    return pybind11::bytes(source.bytes.data(), source.bytes.size()).release();
  }
};

template <>
struct pybind11::detail::type_caster<pyext::RawText> {
  PYBIND11_TYPE_CASTER(pyext::RawText, const_name("str"));
  bool load(handle source, bool /*convert*/) {
    value.bytes = source.attr("encode")("utf-8", "surrogateescape").cast<std::string>();
    return true;
  }
};

namespace pyext {

// A field of one of the records in pyext_records.py.
template <class T>
T field(pybind11::handle record, const char* name) {
  return record.attr(name).cast<T>();
}

inline std::string text_field(pybind11::handle record, const char* name) {
  return field<RawText>(record, name).bytes;
}

inline Address address_field(pybind11::handle record, const char* name) {
  return Address(field<uint64_t>(record, name));
}

inline NativeValue native_value_of(pybind11::handle record) {
  return {field<size_t>(record, "printer"), field<std::string>(record, "content")};
}

// Makes one of those records, from keyword arguments.
template <class... Fields>
pybind11::object make_record(const char* type, Fields&&... fields) {
  return pybind11::module_::import("pyext_records").attr(type)(std::forward<Fields>(fields)...);
}

// An object of a plugin, whose methods the core calls.
class PythonObject {
 public:
  explicit PythonObject(pybind11::object object) : object_(std::move(object)) {}

  template <class Result = pybind11::object, class... Arguments>
  Result call(const char* method, const Arguments&... arguments) const {
    return translated([&] { return object_.attr(method)(arguments...).template cast<Result>(); });
  }

  // The debugger's exceptions become Errors, but for Ctrl-C.
  template <class Step>
  static std::invoke_result_t<Step> translated(const Step& step) {
    try {
      return step();
    } catch (pybind11::error_already_set& error) {
      if (error.matches(PyExc_KeyboardInterrupt)) throw Interrupted();
      throw Error(pybind11::str(error.value()).cast<RawText>().bytes);
    }
  }

 private:
  pybind11::object object_;
};

// Calls a plugin's adapter, whose methods the Adapter protocol in pyext_binding.py describes.
class PythonDebugger final : public Debugger, public PythonObject {
 public:
  using PythonObject::PythonObject;

  std::optional<Origin> origin() override {
    const auto found = call("origin");
    if (found.is_none()) return std::nullopt;
    return Origin{field<int>(found, "pid"), field<bool>(found, "local"),
                  text_field(found, "core_path")};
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
    const auto found = call("signal", tid);
    if (found.is_none()) return std::nullopt;
    return SignalInfo{field<int>(found, "number"), field<int>(found, "code"),
                      address_field(found, "address")};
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
    const auto found = call("device_focus");
    if (found.is_none()) return std::nullopt;
    DeviceFocus focus{field<Index>(found, "block"), field<Index>(found, "thread"), {}};
    const auto frame_of = [](pybind11::handle frame) {
      return DeviceFocus::Frame{text_field(frame, "function"), text_field(frame, "file"),
                                field<int>(frame, "line"), address_field(frame, "pc")};
    };
    for (const pybind11::handle frame : field<pybind11::list>(found, "frames"))
      focus.frames.push_back(frame_of(frame));
    focus.kernel = text_field(found, "kernel");
    focus.grid_size = field<Index>(found, "grid_size");
    focus.block_size = field<Index>(found, "block_size");
    focus.exception = text_field(found, "exception");
    if (const pybind11::object fault = found.attr("fault"); !fault.is_none())
      focus.fault = frame_of(fault);
    return focus;
  }

  std::vector<Mapping> mappings() override {
    std::vector<Mapping> mappings;
    for (const pybind11::handle each : call<pybind11::list>("mappings")) {
      mappings.push_back({{address_field(each, "start"), address_field(each, "end")},
                          field<uint64_t>(each, "offset"),
                          text_field(each, "path")});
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
    const auto found = call("evaluate", printable(expression));
    return found.is_none() ? std::nullopt : std::optional(native_value_of(found));
  }

  std::vector<Breakpoint> breakpoints() override {
    std::vector<Breakpoint> all;
    for (const pybind11::handle each : call<pybind11::list>("breakpoints")) {
      all.push_back({.number = field<int>(each, "number"),
                     .location = text_field(each, "location"),
                     .enabled = field<bool>(each, "enabled"),
                     .hits = field<int>(each, "hits"),
                     .bound = field<bool>(each, "bound"),
                     .temporary = field<bool>(each, "temporary"),
                     .ignore = field<uint64_t>(each, "ignore"),
                     .condition = text_field(each, "condition")});
    }
    return all;
  }

  int add_breakpoint(const TypedLocation& location) override {
    using namespace pybind11::literals;
    return call<int>("add_breakpoint", translated([&] {
                       return make_record("TypedLocation", "text"_a = printable(location.text),
                                          "file"_a = printable(location.file),
                                          "line"_a = location.line,
                                          "function"_a = printable(location.function),
                                          "condition"_a = printable(location.condition));
                     }));
  }
  void watch_loads(bool on) override { call<void>("watch_loads", on); }
  void set_traps(const std::vector<Address>& addresses) override {
    call<void>("set_traps", numbers(addresses));
  }
  bool set_watches(const std::vector<Address>& addresses) override {
    return call<bool>("set_watches", numbers(addresses));
  }
  void set_tensor_condition(int number, const std::string& condition) override {
    call<void>("set_tensor_condition", number, printable(condition));
  }
  size_t other_watchpoints() override { return call<size_t>("other_watchpoints"); }
  void set_write_watchpoints(const std::vector<AddressRange>& ranges) override {
    std::vector<std::pair<uint64_t, int64_t>> sized;
    sized.reserve(ranges.size());
    for (const auto& [start, end] : ranges) sized.emplace_back(start.value(), end - start);
    call<void>("set_write_watchpoints", sized);
  }
  std::vector<Address> write_watchpoints() override {
    const auto starts = call<std::vector<uint64_t>>("write_watchpoints");
    return {starts.begin(), starts.end()};
  }
  void write(Address address, const std::string& bytes) override {
    call<void>("write", address.value(), pybind11::bytes(bytes));
  }
  void set_pc(Address pc) override { call<void>("set_pc", pc.value()); }
  void confirm_load_notifier(Address function) override {
    call<void>("confirm_load_notifier", function.value());
  }
  std::vector<Address> loader_traps() override {
    std::vector<Address> addresses;
    for (const uint64_t each : call<std::vector<uint64_t>>("loader_traps"))
      addresses.emplace_back(each);
    return addresses;
  }
  DebuggedProcess selected_process() override {
    const auto found = call("selected_process");
    return {field<int>(found, "number"), field<bool>(found, "is_child")};
  }
  ChildPolicy child_policy() override {
    const auto name = call<std::string>("child_policy");
    if (name == "follow") return ChildPolicy::kFollow;
    return name == "tell" ? ChildPolicy::kTell : ChildPolicy::kIgnore;
  }
  void expect_child(Birth birth) override {
    constexpr std::array kNames{"", "unfollowed", "forked", "forked-to-exec", "spawn"};
    call<void>("expect_child", kNames.at(static_cast<size_t>(birth)));
  }
  std::vector<int> followed_children() override {
    return call<std::vector<int>>("followed_children");
  }
  void release_child(int pid) override { call<void>("release_child", pid); }
  void set_register(const std::string& name, Address value) override {
    call<void>("set_register", name, value.value());
  }
  bool defer_symbols() override { return call<bool>("defer_symbols"); }
  void stop_deferring_symbols() override { call<void>("stop_deferring_symbols"); }
  void read_symbols(const std::vector<Address>& addresses) override {
    call<void>("read_symbols", numbers(addresses));
  }
  void read_generated_symbols(const std::map<Address, std::string_view>& objects,
                              bool replace) override {
    std::map<uint64_t, RawBytes> images;
    for (const auto& [pc, image] : objects) images[pc.value()] = {image};
    call<void>("read_generated_symbols", images, replace);
  }

 private:
  static std::vector<uint64_t> numbers(const std::vector<Address>& addresses) {
    std::vector<uint64_t> values;
    values.reserve(addresses.size());
    for (const Address address : addresses) values.push_back(address.value());
    return values;
  }
};

}  // namespace pyext

#pragma once

#include "fake_program.h"
#include "inspect/target/debugger.h"

namespace pyext {

// A debugger that has a FakeProgram stopped. It records what the core asks of it.
class FakeDebugger final : public Debugger {
 public:
  struct State {
    bool has_process = true;
    uint64_t stops = 0;
    bool watches_loads = false;
    std::vector<Address> traps;
    std::vector<Breakpoint> breakpoints;
    std::vector<TypedLocation> added;
  };

  explicit FakeDebugger(FakeProgram& program) : program_(program) {}

  State& state() { return state_; }

  std::optional<Origin> origin() override {
    return state_.has_process ? std::optional(Origin{}) : std::nullopt;
  }
  uint64_t stop_count() override { return state_.stops; }
  std::vector<Thread> threads() override { return program_.threads(); }
  std::map<std::string, uint64_t> registers(int tid, const std::vector<std::string>&) override {
    return program_.registers_by_name(tid);
  }
  std::optional<SignalInfo> signal(int) override { return std::nullopt; }
  std::string read(Address address, size_t size) override {
    std::string bytes(size, '\0');
    return program_.read(address, std::as_writable_bytes(std::span(bytes))) == size ? bytes : "";
  }
  bool has_device_memory() override { return false; }
  std::string read_device(Address, size_t) override { return ""; }
  std::optional<DeviceFocus> device_focus() override { return std::nullopt; }
  std::vector<Mapping> mappings() override { return program_.mappings(); }
  std::vector<std::string> files() override { return {}; }

  int selected_thread() override { return FakeProgram::kPid; }
  Address selected_frame() override { return program_.registers(selected_thread()).sp(); }
  bool select_frame(Address, int) override { return false; }
  std::optional<NativeValue> evaluate(const std::string&) override { return std::nullopt; }

  std::vector<Breakpoint> breakpoints() override { return state_.breakpoints; }
  int add_breakpoint(const TypedLocation& location) override {
    state_.added.push_back(location);
    const int number = static_cast<int>(state_.added.size());
    state_.breakpoints.push_back({.number = number, .location = location.text, .bound = true});
    return number;
  }
  void watch_loads(bool on) override { state_.watches_loads = on; }
  void confirm_load_notifier(Address) override {}
  std::vector<Address> loader_traps() override { return {}; }
  void set_traps(const std::vector<Address>& addresses) override { state_.traps = addresses; }
  bool set_watches(const std::vector<Address>&) override { return false; }
  void set_tensor_condition(int, const std::string&) override {}
  size_t other_watchpoints() override { return 0; }
  void set_write_watchpoints(const std::vector<AddressRange>&) override {}
  std::vector<Address> write_watchpoints() override { return {}; }

  void write(Address address, const std::string& bytes) override {
    program_.write_bytes(address, bytes);
  }
  void set_pc(Address) override { throw Error("this debugger cannot set the pc"); }
  bool defer_symbols() override { return false; }
  void stop_deferring_symbols() override {}
  void read_symbols(const std::vector<Address>&) override {}
  void read_generated_symbols(const std::map<Address, std::string_view>&, bool) override {}

 private:
  FakeProgram& program_;
  State state_;
};

}  // namespace pyext

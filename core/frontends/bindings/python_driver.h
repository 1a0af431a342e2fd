#pragma once

#include "frontends/bindings/python_debugger.h"
#include "frontends/dap/driver.h"

namespace pyext {

// Calls a plugin's driver, whose methods the Driver protocol in pyext_binding.py describes.
class PythonDriver final : public dap::Driver {
 public:
  explicit PythonDriver(pybind11::object driver) : driver_(std::move(driver)) {}

  void launch(const dap::Job& job, const std::string& wrapper, const Options& options) override {
    using namespace pybind11::literals;
    configure(options);
    driver_.call<void>(
        "launch",
        make_record("Job", "command"_a = texts(job.command), "folder"_a = text(job.folder),
                    "environment"_a = texts(job.environment), "streams"_a = job.streams,
                    "wrapper"_a = text(wrapper)));
  }
  void attach(int pid, const Options& options) override {
    configure(options);
    driver_.call<void>("attach", pid);
  }
  void open_core(const std::string& core, const std::string& program,
                 const std::string& gpu_dump) override {
    driver_.call<void>("open_core", text(core), text(program), text(gpu_dump));
  }
  void detach() override { driver_.call<void>("detach"); }

  std::vector<dap::DebuggedThread> threads() override {
    std::vector<dap::DebuggedThread> all;
    for (const auto& [pid, tid] : driver_.call<std::vector<std::pair<int, int>>>("threads"))
      all.push_back({pid, tid});
    return all;
  }
  void select_thread(int tid) override { driver_.call<void>("select_thread", tid); }
  void select_device_frame(int level) override { driver_.call<void>("select_device_frame", level); }

  void resume(bool is_step, const std::vector<int>& held) override {
    driver_.call<void>("resume", is_step, held);
  }
  std::string execute(const std::string& command) override {
    return driver_.call<RawText>("execute", command).bytes;
  }
  std::vector<dap::Halt> take_halts() override {
    std::vector<dap::Halt> all;
    for (const pybind11::handle each : driver_.call<pybind11::list>("take_halts")) {
      all.push_back({field<int>(each, "pid"), field<int>(each, "tid"), text_field(each, "signal"),
                     field<std::vector<int>>(each, "breakpoints"),
                     field<int>(each, "exit_status")});
    }
    return all;
  }

  int add_breakpoint(const dap::NativeBreakpoint& breakpoint) override {
    return driver_.call<int>("add_breakpoint", breakpoint.file, breakpoint.line,
                             breakpoint.function, breakpoint.condition);
  }
  void remove_breakpoint(int number) override { driver_.call<void>("remove_breakpoint", number); }
  dap::Binding binding(int number) override {
    const auto found = driver_.call("binding", number);
    return {field<bool>(found, "is_bound"), field<int>(found, "line"),
            text_field(found, "problem")};
  }

 private:
  void configure(const Options& options) {
    driver_.call<void>("configure", options.passed_signals, options.follows_children);
  }

  static pybind11::object text(const std::string& bytes) {
    return pybind11::bytes(bytes).attr("decode")("utf-8", "surrogateescape");
  }
  static pybind11::list texts(const std::vector<std::string>& all) {
    pybind11::list decoded;
    for (const std::string& each : all) decoded.append(text(each));
    return decoded;
  }

  PythonObject driver_;
};

}  // namespace pyext

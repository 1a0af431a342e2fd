// The core as a Python module, built once for each debugger's Python. pyext_binding.py has its
// types, and pyext_records.py the records that it takes and returns.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include "apps/setup/lldb_attach.h"
#include "frontends/bindings/python_debugger.h"
#include "frontends/bindings/python_driver.h"
#include "frontends/bindings/python_variables.h"
#include "frontends/commands/session.h"
#include "frontends/commands/table.h"
#include "frontends/dap/server.h"
#include "packs/pack.h"
#include "platform/linux/procfs.h"
#include "platform/runtime/c_runtime.h"
#include "support/ctrl_c.h"
#include "support/environment.h"
#include "support/held_signals.h"
#include "support/log.h"
#include "support/text.h"

namespace py = pybind11;
using namespace pybind11::literals;

namespace pyext {
namespace {

class PythonSession {
 public:
  explicit PythonSession(py::object adapter) : debugger_(std::move(adapter)), session_(debugger_) {}

  bool run(const std::string& name, const RawText& line, const py::object& write, bool terminal,
           bool colour) {
    const InterruptScope scope([&] { return interrupted(); });
    return session_.run(name, line.bytes,
                        {[&](std::string_view text) { write(text); }, Style::for_output(colour),
                         terminal}) == control::Resume::kStep;
  }

  py::object on_event(const std::string& kind, uint64_t pc, bool colour) {
    using Kind = control::Event::Kind;
    static const std::map<std::string, Kind> kKinds{
        {"loader", Kind::kLoader},     {"loader-ahead", Kind::kLoaderAhead},
        {"trap", Kind::kTrap},         {"watch", Kind::kWatch},
        {"stopped", Kind::kStopped},   {"shown", Kind::kShown},
        {"attached", Kind::kAttached}, {"breakpoints", Kind::kBreakpoints},
        {"leaving", Kind::kLeaving},   {"exited", Kind::kExited},
        {"exec", Kind::kExec},         {"gone", Kind::kGone},
        {"forked", Kind::kForked},     {"forked-to-exec", Kind::kForkedToExec},
        {"requests", Kind::kRequests}, {"written", Kind::kWritten},
        {"writer", Kind::kWriter}};
    const InterruptScope scope([&] { return interrupted(); });
    const Reply reply =
        session_.on_event({kKinds.at(kind), Address(pc)}, Style::for_output(colour));
    return make_record("Reply", "stop"_a = reply.stop, "text"_a = reply.text);
  }

  void serve_editor(int link, const py::object& driver, const py::object& variables) {
    PythonDriver own_driver(driver);
    PythonNativeVariables own_variables(variables);
    dap::serve(link, session_, own_driver, own_variables);
  }

  std::vector<int> processes_behind() const { return session_.processes_behind(); }

  py::object python_frames(bool with_variables) {
    const InterruptScope scope([&] { return interrupted(); });
    const Backtrace backtrace = session_.python_frames(with_variables);
    py::list frames;
    for (const BacktraceFrame& frame : backtrace.frames) {
      frames.append(make_record("BacktraceFrame", "sp"_a = frame.sp.value(),
                                "address"_a = frame.address.value(), "function"_a = frame.function,
                                "file"_a = frame.file, "line"_a = frame.line,
                                "variables"_a = frame.variables));
    }
    return make_record("Backtrace", "frames"_a = frames,
                       "at_python_line"_a = backtrace.at_python_line);
  }

  uint64_t frame_of_python_line() { return session_.frame_of_python_line().value(); }

  void select_python_frame(uint64_t sp, uint64_t address) {
    session_.select_python_frame(Address(sp), Address(address));
  }

  py::object describe(const py::object& value, bool with_children) {
    const InterruptScope scope([&] { return interrupted(); });
    const auto description = session_.describe(native_value_of(value), with_children);
    if (!description) return py::none();
    return make_record("Description", "summary"_a = description->summary,
                       "children"_a = description->children);
  }

  std::variant<int64_t, std::string> evaluate(const RawText& expression,
                                              const py::object& subject) {
    const InterruptScope scope([&] { return interrupted(); });
    return session_.evaluate(expression.bytes, subject.is_none()
                                                   ? std::nullopt
                                                   : std::optional(native_value_of(subject)));
  }

 private:
  bool interrupted() const { return debugger_.call<bool>("interrupted"); }

  PythonDebugger debugger_;
  Session session_;
};

py::list describe_commands() {
  py::list commands;
  for (const Command& command : command_table()) {
    py::list options;
    for (const Option& option : command.options) {
      options.append(make_record("Option", "name"_a = option.name, "letter"_a = option.letter,
                                 "value"_a = option.value, "help"_a = option.help));
    }
    commands.append(make_record("Command", "name"_a = command.name, "help"_a = help_text(command),
                                "options"_a = options, "keywords"_a = command.keywords,
                                "only_after_pyext"_a = command.only_after_pyext,
                                "takes_expression"_a = command.takes_expression(),
                                "changes_process"_a = command.changes_process));
  }
  return commands;
}

py::list describe_printers() {
  py::list printers;
  for (const Printer& printer : all_printers()) {
    printers.append(make_record("Printer", "pattern"_a = printer.pattern,
                                "pointee_pattern"_a = printer.pointee_pattern,
                                "has_children"_a = has_children(printer),
                                "replaces_enumerator"_a = printer.replaces_enumerator));
  }
  return printers;
}

// gdb turns Ctrl-C into a KeyboardInterrupt at any line of a plugin, even the first, and what an
// event handler raises is printed and lost. The wrapper that this returns runs no bytecode until
// signals are held, and then leaves a Ctrl-C waiting as a signal, for gdb to get afterwards.
//
// A Ctrl-C also breaks gdb's reading of an exception's message. So an exception of `message_type`
// keeps signals held until gdb has read it and drops it.
py::cpp_function hold_signals(const py::object& function, const py::object& if_interrupted,
                              const py::object& message_type) {
  return {[=](const py::args& arguments) -> py::object {
    auto held = std::make_unique<HeldSignals>();
    if (PyOS_InterruptOccurred()) std::raise(SIGINT);
    try {
      return function(*arguments);
    } catch (const py::error_already_set& error) {
      if (error.matches(message_type)) {
        error.value().attr("held_signals") = py::capsule(
            held.release(), [](void* owned) { delete static_cast<HeldSignals*>(owned); });
      }
      if (!error.matches(PyExc_KeyboardInterrupt)) throw;
      std::raise(SIGINT);
      return if_interrupted;
    }
  }};
}

// Owned by the module, which is never unloaded.
PyObject* error_type = nullptr;

void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Interrupted&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const Error& error) {
    PyErr_SetString(error_type, printable(error.what()).c_str());
  }
}

}  // namespace
}  // namespace pyext

PYBIND11_MODULE(_pyext, module) {
  pyext::log::configure(pyext::environment("PYEXT_LOG"));
  pyext::install_packs();
  pyext::error_type = PyErr_NewException("_pyext.Error", nullptr, nullptr);
  module.add_object("Error", pyext::error_type);
  py::register_local_exception_translator(pyext::translate);

  module.attr("CHILD_NOT_FOLLOWED") = pyext::control::kChildNotFollowed;
  module.def("commands", pyext::describe_commands);
  module.def("printers", pyext::describe_printers);
  module.def("hold_signals", pyext::hold_signals);
  module.def("catch_ctrl_c", pyext::catch_ctrl_c);
  module.def("caught_termination", pyext::caught_termination);
  module.def("sigterm_waits", pyext::sigterm_waits);
  module.def("defer_sigterm", pyext::defer_sigterm);
  module.def("caught_ctrl_c", pyext::caught_ctrl_c);
  module.def("is_traced_from_here", [](int pid) {
    return pyext::procfs::process_of(pyext::procfs::number(pid, pid, "TracerPid")) == ::getpid();
  });
  module.def("loader_file_names", pyext::loader_file_names);
  module.def("has_signal", pyext::procfs::has_signal);
  module.def("missed_by_lldb", [](const std::string& path, bool jit, bool sanitizers) {
    return pyext::missed_by_lldb(path, {.for_jit = jit, .for_sanitizers = sanitizers});
  });
  module.def("complete", [](const std::string& name, const pyext::RawText& word) {
    return pyext::complete(pyext::find_command(name), word.bytes);
  });
  py::class_<pyext::PythonSession>(module, "Session", py::module_local())
      .def(py::init<py::object>())
      .def("run", &pyext::PythonSession::run)
      .def("on_event", &pyext::PythonSession::on_event)
      .def("serve_editor", &pyext::PythonSession::serve_editor)
      .def("processes_behind", &pyext::PythonSession::processes_behind)
      .def("evaluate", &pyext::PythonSession::evaluate)
      .def("describe", &pyext::PythonSession::describe)
      .def("frame_of_python_line", &pyext::PythonSession::frame_of_python_line)
      .def("select_python_frame", &pyext::PythonSession::select_python_frame)
      .def("python_frames", &pyext::PythonSession::python_frames);
}

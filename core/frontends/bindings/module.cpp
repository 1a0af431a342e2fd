// The core as a Python module, built once for each debugger's Python. pyext_binding.py has its
// types.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "frontends/bindings/python_inferior.h"
#include "frontends/commands/session.h"
#include "frontends/commands/table.h"
#include "packs/pack.h"
#include "support/ctrl_c.h"
#include "support/environment.h"
#include "support/held_signals.h"
#include "support/log.h"
#include "support/text.h"

namespace py = pybind11;

namespace pyext {
namespace {

const char* name_of(control::Resume resume) {
  return std::array{"", "continue", "step", "run", "show"}.at(static_cast<size_t>(resume));
}

class PythonSession {
 public:
  explicit PythonSession(py::object adapter)
      : inferior_(std::move(adapter)), session_(inferior_, inferior_) {}

  const char* run(const std::string& name, const RawText& line, const py::object& write,
                  bool terminal, bool colour) {
    const InterruptScope scope([&] { return interrupted(); });
    return name_of(session_.run(
        name, line.bytes,
        {[&](std::string_view text) { write(text); }, Style::for_output(colour), terminal}));
  }

  py::tuple on_event(const std::string& kind, uint64_t pc, uint64_t sp, bool colour) {
    using Kind = control::Event::Kind;
    static const std::map<std::string, Kind> kKinds{{"loader", Kind::kLoader},
                                                    {"trap", Kind::kTrap},
                                                    {"watch", Kind::kWatch},
                                                    {"arrived", Kind::kArrived},
                                                    {"stopped", Kind::kStopped},
                                                    {"attached", Kind::kAttached},
                                                    {"breakpoints", Kind::kBreakpoints},
                                                    {"leaving", Kind::kLeaving},
                                                    {"exited", Kind::kExited},
                                                    {"gone", Kind::kGone}};
    const InterruptScope scope([&] { return interrupted(); });
    const control::Action action =
        session_.on_event({kKinds.at(kind), Address(pc), Address(sp)}, Style::for_output(colour));
    return py::make_tuple(action.stop, action.report, name_of(action.resume));
  }

  py::tuple python_frames(bool with_variables) {
    const InterruptScope scope([&] { return interrupted(); });
    const Backtrace backtrace = session_.python_frames(with_variables);
    py::list frames;
    for (const BacktraceFrame& frame : backtrace.frames) {
      frames.append(py::make_tuple(frame.sp.value(), frame.function, frame.file, frame.line,
                                   frame.variables));
    }
    return py::make_tuple(frames, backtrace.at_python_line);
  }

  py::object describe(size_t printer, const std::string& bytes) {
    const InterruptScope scope([&] { return interrupted(); });
    const auto description = session_.describe({printer, bytes});
    if (!description) return py::none();
    return py::make_tuple(description->summary, description->children);
  }

 private:
  bool interrupted() const { return inferior_.call<bool>("interrupted"); }

  PythonInferior inferior_;
  Session session_;
};

py::list describe_commands() {
  py::list commands;
  for (const Command& command : command_table()) {
    py::list options;
    for (const Option& option : command.options) {
      options.append(py::make_tuple(option.name, option.letter, option.value, option.help));
    }
    commands.append(py::make_tuple(command.name, help_text(command), options, command.keywords,
                                   command.only_after_pyext, command.takes_expression(),
                                   command.changes_process));
  }
  return commands;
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

  module.def("commands", pyext::describe_commands);
  module.def("printer_patterns", pyext::printer_patterns);
  module.def("hold_signals", pyext::hold_signals);
  module.def("catch_ctrl_c", pyext::catch_ctrl_c);
  module.def("caught_termination", pyext::caught_termination);
  module.def("sigterm_waits", pyext::sigterm_waits);
  module.def("defer_sigterm", pyext::defer_sigterm);
  module.def("caught_ctrl_c", pyext::caught_ctrl_c);
  module.def("complete", [](const std::string& name, const pyext::RawText& word) {
    return pyext::complete(pyext::find_command(name), word.bytes);
  });
  py::class_<pyext::PythonSession>(module, "Session", py::module_local())
      .def(py::init<py::object>())
      .def("run", &pyext::PythonSession::run)
      .def("on_event", &pyext::PythonSession::on_event)
      .def("describe", &pyext::PythonSession::describe)
      .def("python_frames", &pyext::PythonSession::python_frames);
}

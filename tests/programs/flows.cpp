// The ways in which native code gets from one line to another. Comments name the lines.

#include <Python.h>

#include <array>
#include <functional>
#include <stdexcept>

namespace {

int mark(int number) {
  return number;
}

struct Shape {
  virtual ~Shape() = default;
  virtual int sides() const { return 0; }
};

struct Square : Shape {
  int sides() const override {
    return mark(4);  // line: virtual
  }
};

int count_down(int number) {                                 // NOLINT(misc-no-recursion)
  const int rest = number > 0 ? count_down(number - 1) : 0;  // line: recursion
  return rest + 1;                                           // line: after recursion
}

void fail() {
  throw std::runtime_error("no");  // line: throw
}

PyObject* flows(PyObject* /*module*/, PyObject* /*nothing*/) {
  const Square square;  // line: first
  const Shape& shape = square;
  const std::function<int()> stored = [] {
    return mark(1);  // line: lambda
  };
  int sum = shape.sides();  // line: call virtual
  sum += stored();          // line: call stored
  sum += count_down(2);     // line: call recursion
  // clang-format off
  switch (sum) {  // line: switch
    case 4: mark(4); break;
    case 5: mark(5); break;
    case 6: mark(6); break;
    case 7: mark(7); break;
    case 8: mark(8); break;  // line: case
    default: break;
  }
  // clang-format on
  try {
    fail();                          // line: call throw
  } catch (const std::exception&) {  // line: catch
    mark(0);
  }
  return PyLong_FromLong(sum);  // line: return
}  // line: end

PyObject* get_size(PyObject* /*self*/, void* /*closure*/) {
  return PyLong_FromLong(mark(1));  // line: getter
}

Py_ssize_t length(PyObject* /*self*/) {
  return mark(2);  // line: length
}

int initialize(PyObject* /*self*/, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  return mark(0);  // line: initialize
}

std::array<PyMethodDef, 2> functions{{{"flows", flows, METH_NOARGS, nullptr}, {}}};
std::array<PyGetSetDef, 2> accessors{{{"size", get_size, nullptr, nullptr, nullptr}, {}}};
std::array<PyType_Slot, 4> slots{{{Py_mp_length, reinterpret_cast<void*>(length)},
                                  {Py_tp_init, reinterpret_cast<void*>(initialize)},
                                  {Py_tp_getset, accessors.data()},
                                  {}}};
PyType_Spec spec{"flows.Thing", sizeof(PyObject), 0, Py_TPFLAGS_BASETYPE, slots.data()};
PyModuleDef definition{PyModuleDef_HEAD_INIT, "flows", nullptr, -1, functions.data()};

}  // namespace

PyMODINIT_FUNC PyInit_flows() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddObject(module, "Thing", PyType_FromSpec(&spec));
  return module;
}

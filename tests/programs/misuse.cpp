// An extension module that breaks the rules of the C API, one in each function.

#include <Python.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FUNCTION(name) \
  extern "C" [[gnu::noinline]] PyObject* name(PyObject*, [[maybe_unused]] PyObject* argument)
// NOLINTEND(bugprone-macro-parentheses)

namespace {

class Unlocked {
 public:
  ~Unlocked() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

PyObject* kept = nullptr;
int* volatile nowhere = nullptr;
std::atomic<bool> is_working = false;
std::atomic<bool> has_exited = false;

void keep(PyObject* object) {
  Py_INCREF(object);
  kept = object;
}

void wait_for(const std::atomic<bool>& flag) {
  while (!flag) usleep(1000);
}

// Lets the other thread go on, and keeps the process alive until that has crashed it.
void let_other_thread_crash() {
  has_exited = true;
  for (;;) pause();
}

}  // namespace

FUNCTION(call_unlocked) {
  const Unlocked unlocked;
  return PyObject_CallObject(argument, nullptr);
}

FUNCTION(raise_unlocked) {
  const Unlocked unlocked;
  PyErr_SetString(PyExc_ValueError, "bad row");
  return nullptr;
}

FUNCTION(allocate_unlocked) {
  const Unlocked unlocked;
  return PyBytes_FromStringAndSize(nullptr, 64);
}

FUNCTION(release_twice) {
  const Unlocked unlocked;
  const Unlocked again;
  return nullptr;
}

FUNCTION(ask_state_unlocked) {
  const Unlocked unlocked;
  return PyLong_FromVoidPtr(PyThreadState_Get());
}

FUNCTION(drop_unlocked) {
  PyObject* made = PyObject_CallObject(argument, nullptr);
  const Unlocked unlocked;
  Py_DECREF(made);
  return nullptr;
}

FUNCTION(return_unlocked) {
  PyEval_SaveThread();
  Py_RETURN_NONE;
}

extern "C" [[gnu::noinline]] void notify(PyObject* callback) {
  Py_XDECREF(PyObject_CallObject(callback, nullptr));
}

FUNCTION(call_from_own_thread) {
  const Unlocked unlocked;
  std::thread(notify, argument).join();
  return nullptr;
}

FUNCTION(fault_unlocked) {
  const Unlocked unlocked;
  *nowhere = 1;
  return nullptr;
}

FUNCTION(free_raw_unlocked) {
  const Unlocked unlocked;
  PyMem_RawFree(reinterpret_cast<void*>(64));
  return nullptr;
}

FUNCTION(pass_null) {
  return PyLong_FromSsize_t(PyList_Size(reinterpret_cast<PyObject*>(nowhere)));
}

FUNCTION(borrow) {
  return argument;
}

FUNCTION(borrow_none) {
  return Py_None;
}

FUNCTION(release_too_often) {
  Py_DECREF(argument);
  Py_RETURN_NONE;
}

FUNCTION(wrap_without_reference) {
  PyObject* list = PyList_New(1);
  PyList_SET_ITEM(list, 0, argument);
  return list;
}

FUNCTION(give_up) {
  Py_FatalError("the table of rows is damaged");
}

FUNCTION(give_up_with) {
  // NOLINTNEXTLINE(readability-redundant-parentheses): they avoid the macro of that name
  (Py_FatalError)(PyBytes_AsString(argument));
}

struct Cache {
  PyObject* object;
  [[gnu::noinline]] ~Cache() {
    Py_DECREF(object);
    *static_cast<PyObject* volatile*>(&object) = nullptr;
  }
};

FUNCTION(keep_in_static) {
  static Cache cache{PyObject_CallObject(argument, nullptr)};
  Py_RETURN_NONE;
}

extern "C" [[gnu::noinline]] void say_goodbye() {
  const PyGILState_STATE state = PyGILState_Ensure();
  notify(kept);
  PyGILState_Release(state);
}

FUNCTION(call_at_exit) {
  keep(argument);
  std::atexit(say_goodbye);
  Py_RETURN_NONE;
}

FUNCTION(fault_at_exit) {
  std::atexit([] { *nowhere = 1; });
  Py_RETURN_NONE;
}

extern "C" [[gnu::noinline]] void report_late() {
  wait_for(has_exited);
  notify(kept);
  is_working = false;
}

FUNCTION(call_from_late_thread) {
  keep(argument);
  std::atexit(let_other_thread_crash);
  std::thread(report_late).detach();
  Py_RETURN_NONE;
}

// The rest are for a daemon thread, which goes on when Python has shut down.

FUNCTION(wait_until_working) {
  std::atexit(let_other_thread_crash);
  const Unlocked unlocked;
  wait_for(is_working);
  Py_INCREF(Py_None);
  return Py_None;
}

FUNCTION(relock_in_destructor) {
  const Unlocked unlocked;
  is_working = true;
  wait_for(has_exited);
  return nullptr;
}

FUNCTION(swallow_the_exit) {
  PyThreadState* state = PyEval_SaveThread();
  is_working = true;
  wait_for(has_exited);
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    is_working = false;
  }
  return nullptr;
}

FUNCTION(drop_while_unwinding) {
  const Cache cache{PyObject_CallObject(argument, nullptr)};
  PyThreadState* state = PyEval_SaveThread();
  is_working = true;
  wait_for(has_exited);
  PyEval_RestoreThread(state);
  return nullptr;
}

FUNCTION(use_destroyed_static) {
  const Unlocked unlocked;
  is_working = true;
  wait_for(has_exited);
  *nowhere = 1;
  return nullptr;
}

FUNCTION(forget_to_join) {
  static std::thread worker(pause);
  Py_RETURN_NONE;
}

FUNCTION(index_past_the_end) {
  const std::vector<long> rows(2);
  return PyLong_FromLong(rows[PyLong_AsLong(argument) + 2]);
}

#define METHOD(name) {#name, name, METH_O, nullptr}

PyMODINIT_FUNC PyInit_misuse() {
  static PyMethodDef methods[] = {METHOD(call_unlocked),
                                  METHOD(raise_unlocked),
                                  METHOD(allocate_unlocked),
                                  METHOD(release_twice),
                                  METHOD(ask_state_unlocked),
                                  METHOD(drop_unlocked),
                                  METHOD(return_unlocked),
                                  METHOD(call_from_own_thread),
                                  METHOD(fault_unlocked),
                                  METHOD(free_raw_unlocked),
                                  METHOD(pass_null),
                                  METHOD(borrow),
                                  METHOD(borrow_none),
                                  METHOD(release_too_often),
                                  METHOD(wrap_without_reference),
                                  METHOD(give_up),
                                  METHOD(give_up_with),
                                  METHOD(keep_in_static),
                                  METHOD(call_at_exit),
                                  METHOD(fault_at_exit),
                                  METHOD(call_from_late_thread),
                                  METHOD(wait_until_working),
                                  METHOD(relock_in_destructor),
                                  METHOD(swallow_the_exit),
                                  METHOD(drop_while_unwinding),
                                  METHOD(use_destroyed_static),
                                  METHOD(forget_to_join),
                                  METHOD(index_past_the_end),
                                  {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "misuse", nullptr, -1, methods};
  PyObject* module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
  PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}

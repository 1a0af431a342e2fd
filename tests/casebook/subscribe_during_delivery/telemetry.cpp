#include <semaphore.h>

#include <mutex>
#include <thread>
#include <vector>

#include "../module.h"

struct Connection {
  std::vector<PyObject*> listeners;
  std::mutex guard;
  sem_t receiving;

  void receive() {
    const std::lock_guard<std::mutex> held(guard);
    sem_post(&receiving);
    for (PyObject* listener : listeners) {
      const PyGILState_STATE state = PyGILState_Ensure();
      Py_XDECREF(PyObject_CallNoArgs(listener));
      PyGILState_Release(state);
    }
  }
};

static Connection* connection;

static PyObject* connect(PyObject*, PyObject* listener) {
  connection = new Connection;
  connection->listeners.push_back(Py_NewRef(listener));
  sem_init(&connection->receiving, 0, 0);
  Py_RETURN_NONE;
}

static PyObject* subscribe(PyObject*, PyObject* listener) {
  // A message arrives just as this call begins.
  std::thread(&Connection::receive, connection).detach();
  sem_wait(&connection->receiving);

  const std::lock_guard<std::mutex> held(connection->guard);
  connection->listeners.push_back(Py_NewRef(listener));
  Py_RETURN_NONE;
}

MODULE(telemetry, FUNCTION(connect), FUNCTION(subscribe))

#include <semaphore.h>

#include <thread>

#include "../module.h"

class Worker {
 public:
  explicit Worker(PyObject* on_stop) {
    sem_init(&stop_, 0, 0);
    thread_ = std::thread([this, on_stop] {
      sem_wait(&stop_);
      const PyGILState_STATE state = PyGILState_Ensure();
      Py_XDECREF(PyObject_CallNoArgs(on_stop));
      PyGILState_Release(state);
    });
  }

  ~Worker() {
    sem_post(&stop_);
    thread_.join();
  }

 private:
  sem_t stop_;
  std::thread thread_;
};

static PyObject* start(PyObject*, PyObject* on_stop) {
  return PyCapsule_New(new Worker(Py_NewRef(on_stop)), nullptr, [](PyObject* capsule) {
    delete static_cast<Worker*>(PyCapsule_GetPointer(capsule, nullptr));
  });
}

MODULE(service, FUNCTION(start))

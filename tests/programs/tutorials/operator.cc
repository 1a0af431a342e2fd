// A custom operator of torch. It calls another one, which is written in Python.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
#include <unistd.h>

using Callback = c10::TypedOperatorHandle<int64_t(int64_t)>;

static const Callback* callback;

int64_t each(const at::Tensor& tensor) {
  const int64_t number = getpid();                // first
  const int64_t result = callback->call(number);  // call
  getppid();                                      // last
  return result;
}

TORCH_LIBRARY(example, library) {
  library.def("each(Tensor tensor) -> int");
  library.def("callback(int number) -> int");
  callback = new Callback(c10::Dispatcher::singleton()
                              .findSchemaOrThrow("example::callback", "")
                              .typed<int64_t(int64_t)>());
}

TORCH_LIBRARY_IMPL(example, CPU, library) {
  library.impl("each", &each);
}

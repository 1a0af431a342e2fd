// A C++ program that embeds Python, and runs the script that it is given.

#include <Python.h>

#include <cstdio>

namespace PyEngine {

struct PyHost {
  [[gnu::noinline]] static int run_script(const char* path) {
    FILE* file = std::fopen(path, "r");
    return file && PyRun_SimpleFileExFlags(file, path, 1, nullptr) == 0 ? 0 : 1;
  }
};

}  // namespace PyEngine

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  Py_Initialize();
  const int status = PyEngine::PyHost::run_script(argv[1]);
  Py_Finalize();
  return status;
}

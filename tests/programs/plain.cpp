// A program with no Python in it.

#include <cstdlib>

namespace plain {

[[gnu::noinline]] int fail(int code) {
  if (code != 0) std::abort();
  return code;
}

}  // namespace plain

int main(int argc, char** /*argv*/) {
  return plain::fail(argc) + 1;
}

// A library that fits into one page.

namespace {
volatile int calls = 1;
}  // namespace

extern "C" void pass_on(void (*callback)()) {
  callback();
  calls = 0;
}

// Native code that writes into an array, for watch-tensor.

#include <thread>

extern "C" void poke(float* element, float value) {
  *element = value;  // line: poke
}

extern "C" void poke_from_new_thread(float* element, float value) {
  std::thread(poke, element, value).join();
}

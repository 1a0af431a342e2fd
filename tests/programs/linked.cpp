// Two libraries in one file. With -DPROVIDER it defines functions. Otherwise it makes the call that
// -DCALL names, by declarations that need not fit.

#include <string>

#ifdef PROVIDER

namespace shapes {
int count(const std::string& name) {
  return static_cast<int>(name.size());
}
std::string label() {
  return "square";
}
int scale(int) {
  return 1;
}
int scale(double, bool) {
  return 2;
}
int area(int side) {
  return side * side;
}
}  // namespace shapes

extern "C" int corners() {
  return 4;
}

#else

namespace shapes {
int count(const std::string& name);
std::string label();
int scale(double);
int area(int side);
int volume(int side);
}  // namespace shapes

int corners();
extern "C" int PyShape_Check();

extern "C" void* PyInit_user() {
#ifdef CALL
  CALL;
#endif
  return nullptr;
}

#endif

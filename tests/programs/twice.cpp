// A library that only the children of family.py load.

extern "C" int twice(int number) {
  const int result = 2 * number;
  return result;
}

#include <sstream>

extern "C" size_t describe_mesh(unsigned vertices) {
  std::ostringstream text;
  text << vertices << " vertices";
  return text.str().size();
}

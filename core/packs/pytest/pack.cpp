// The test runner pytest.

#include "packs/pack.h"

namespace pyext::pytest {

Pack make_pack() {
  Pack pack;
  pack.wrappers = {
      {"pytest", {"/_pytest/", "/pluggy/", "/pytest/__main__.py", "/xdist/", "/execnet/"}, {}}};
  return pack;
}

}  // namespace pyext::pytest

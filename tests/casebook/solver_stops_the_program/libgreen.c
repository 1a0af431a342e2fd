#include <stdlib.h>

int wave_term(int depth) {
  if (depth <= 0) exit(1);
  return 100 / depth;
}

#include "sums.h"

#ifndef START
#define START 0
#endif

static volatile long calls;

long sum_to(long count) {
  long total = START;  // line: sum_to
  ++calls;
  for (long number = 1; number <= count; ++number) total = added(total, number);
  return total;
}

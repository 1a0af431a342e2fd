#pragma once

long sum_to(long count);

static inline long added(long total, long number) {
  return total + number;  // line: added
}

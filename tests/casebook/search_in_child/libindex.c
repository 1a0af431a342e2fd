// Flags: -fopenmp -s
int search(int size) {
  int hits = 0;
#pragma omp parallel for num_threads(3) reduction(+ : hits)
  for (int row = 0; row < size; ++row) hits += row % 7 == 0;
  return hits;
}

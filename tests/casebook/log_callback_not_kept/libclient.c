static void (*logger)(int, const char*);

void set_logger(void (*function)(int, const char*)) {
  logger = function;
}

int log_in(void) {
  logger(2, "connecting");
  return 0;
}

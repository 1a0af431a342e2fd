#include <stdio.h>
#include <stdlib.h>

enum { kSize = 4096 };

char* plates_recognize(const char* path) {
  char* text = malloc(kSize);
  snprintf(text, kSize, "{\"file\": \"%s\", \"plates\": []}", path);
  return text;
}

void plates_dispose(char* text) {
  free(text);
}

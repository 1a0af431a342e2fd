// Flags: -s
#include <stdlib.h>
#include <string.h>

struct Parser {
  size_t depth;
  size_t offset;
};

struct Parser* parser_new(void) {
  return calloc(1, sizeof(struct Parser));
}

void parser_feed(struct Parser* parser, const char* text) {
  parser->offset += strlen(text);
}

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codec.h"

static void give_up(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

void codec_init(struct codec* codec) {
  *codec = (struct codec){.on_error = give_up};
}

void codec_read_header(struct codec* codec, const char* data) {
  if (memcmp(data, "\xff\xd8", 2) != 0) codec->on_error("the start marker is missing");
  codec->quality = 75;
}

#pragma once

struct codec {
  void (*on_error)(const char* message);
  int quality;
};

void codec_init(struct codec* codec);
void codec_read_header(struct codec* codec, const char* data);

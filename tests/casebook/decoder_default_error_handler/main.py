r"""An image reader gets a file of another format.

Report: https://github.com/martinbenes1996/jpeglib/issues/3
Cause: The wrapper keeps the codec's default error handler, which calls exit(1).
Python: 3.9
Run: death
Kind: exit
Says: give_up|libcodec|codec_read_header; \b1\b
Core: no
Frame: codec_read_header
"""

import pictures

for data in (b"\xff\xd8\xff\xe0", b"BM6\x00"):
    try:
        pictures.quality(data)
    except Exception as error:
        print("skipped:", error)

"""A DataLoader's worker is killed.

Report: https://github.com/open-mmlab/mmsegmentation/issues/993
Cause: The worker gets SIGKILL from outside while it loads a sample. The parent's RuntimeError only
    follows.
Python: torch-2.14
Run: death
Kind: killed
Says: SIGKILL
Core: no
Signal: SIGKILL
Frame: Tiles.__getitem__
Wide: yes
"""

import os
import signal

from torch.utils.data import DataLoader


class Tiles:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        print(os.getpid(), flush=True)
        signal.pause()


list(DataLoader(Tiles(), num_workers=1, multiprocessing_context="fork"))

"""A job of Accelerate, in which rank 1 is late."""

import time

from accelerate import Accelerator

from launched import announce

accelerator = Accelerator(cpu=True)
accelerator.wait_for_everyone()
announce(accelerator.process_index)
if accelerator.process_index == 1:
    time.sleep(9999)
accelerator.wait_for_everyone()

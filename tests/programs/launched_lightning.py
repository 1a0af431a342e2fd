"""Lightning's own launcher. Only rank 0 saves a checkpoint, although that has a barrier."""

import pytorch_lightning as lightning
import torch

from launched import announce


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        if index == 2:
            announce(self.global_rank)
            if self.global_rank == 0:
                self.trainer.save_checkpoint("model.ckpt")
        return self.layer(batch).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(accelerator="cpu", devices=3, strategy="ddp", max_epochs=1, **quiet)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(99, 4)))

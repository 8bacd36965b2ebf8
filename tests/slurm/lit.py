"""Lightning with its defaults, which under Slurm saves, requeues and resumes by itself."""

import os
import time

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        loss = self.layer(batch).square().mean()
        print(f"step {self.global_step} loss={loss.item():.4f}")
        time.sleep(0.1)
        self.trainer.should_stop = os.path.exists("finish")
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


trainer = lightning.Trainer(max_epochs=10000, enable_progress_bar=False, logger=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(10, 4)))

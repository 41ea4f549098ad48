import sys

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


devices = {"devices": int(sys.argv[1])} if sys.argv[1:] else {}
trainer = lightning.Trainer(max_steps=2, barebones=True, **devices)
trainer.fit(model := Model(), torch.utils.data.DataLoader(torch.randn(8, 2)))
print(f"rank {trainer.global_rank} of {trainer.world_size} has {model.layer.weight.sum():.6f}")

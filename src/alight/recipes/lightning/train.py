"""Learn to tell two spirals apart, with Lightning."""

import argparse
import os

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def spirals(count: int = 4096) -> TensorDataset:
    labels, radius = torch.randint(2, (count,)), torch.rand(count)
    angle = (3 * radius + labels) * torch.pi
    points = 3 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return TensorDataset(points, labels)


class Classifier(lightning.LightningModule):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2)
        )

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        points, labels = batch
        loss = nn.functional.cross_entropy(self.layers(points), labels)
        self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True)
        return loss

    def on_train_epoch_end(self) -> None:
        self.print(f"step {self.global_step} loss {self.trainer.callback_metrics['loss']:.4f}")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--out", default="out", help="folder for logs and checkpoints")
    parser.add_argument("--resume", metavar="CHECKPOINT", help="carry on from this file")
    options = parser.parse_args()

    lightning.seed_everything(0)
    ranks_per_node = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    trainer = lightning.Trainer(
        devices=ranks_per_node,
        num_nodes=int(os.environ.get("WORLD_SIZE", 1)) // ranks_per_node,
        max_epochs=options.epochs,
        default_root_dir=options.out,
        enable_progress_bar=False,  # a bar makes a batch job's log hard to read
        log_every_n_steps=1,
    )
    if trainer.is_global_zero:
        print(f"training with {trainer.world_size} x {trainer.strategy.root_device.type}")
    loader = DataLoader(spirals(), batch_size=32, shuffle=True)
    trainer.fit(Classifier(), loader, ckpt_path=options.resume)


if __name__ == "__main__":
    main()

import torch
from transformers import Trainer, TrainingArguments


class Model(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x).square().mean()}


model, rows = Model(2, 1), [{"x": row} for row in torch.randn(32, 2)]
arguments = TrainingArguments("out", max_steps=2, save_strategy="no", report_to=[])
Trainer(model, arguments, train_dataset=rows).train()
print(f"rank {arguments.process_index} of {arguments.world_size} has {model.weight.sum():.6f}")

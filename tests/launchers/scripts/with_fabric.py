import torch
from lightning import Fabric

fabric = Fabric()
fabric.launch()
layer = torch.nn.Linear(2, 1)
model, optimizer = fabric.setup(layer, torch.optim.SGD(layer.parameters(), 0.1))
fabric.backward(model(torch.randn(4, 2)).sum())
optimizer.step()
print(f"rank {fabric.global_rank} of {fabric.world_size} has {layer.weight.sum():.6f}")

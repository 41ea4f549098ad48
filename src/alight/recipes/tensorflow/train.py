"""Fit a curved surface with TensorFlow's MultiWorkerMirroredStrategy."""

import argparse
import functools
from pathlib import Path

import tensorflow as tf


def examples(batch: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
    """This worker's share of the data."""
    points = tf.random.stateless_uniform((4096, 2), seed=(0, 0), minval=-2, maxval=2)
    heights = tf.sin(2 * points[:, :1]) * points[:, 1:]
    data = tf.data.Dataset.from_tensor_slices((points, heights))
    share = data.shard(context.num_input_pipelines, context.input_pipeline_id)
    return share.shuffle(4096).repeat().batch(batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=64, help="examples per device and step")
    parser.add_argument("--out", type=Path, default="out", help="folder for the model")
    options = parser.parse_args()
    target = options.out / "model.keras"
    if target.exists():
        parser.error(f"{target} exists. Choose another --out.")

    # The strategy must exist before any other TensorFlow operation.
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    is_first = not strategy.cluster_resolver.task_id
    with strategy.scope():
        hidden = [tf.keras.layers.Dense(64, "relu") for _ in range(2)]
        model = tf.keras.Sequential([tf.keras.Input((2,)), *hidden, tf.keras.layers.Dense(1)])
        optimizer = tf.keras.optimizers.Adam(1e-2)

    def learn(points: tf.Tensor, heights: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            # Gradients are summed over devices, so each takes its part of the overall mean.
            loss = tf.nn.compute_average_loss(tf.square(model(points) - heights)[:, 0])
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    @tf.function
    def take_step(batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(learn, batch), axis=None)

    if is_first:
        print(f"training with {strategy.num_replicas_in_sync} x replica")
    data = strategy.distribute_datasets_from_function(functools.partial(examples, options.batch))
    for step, batch in zip(range(1, options.steps + 1), data, strict=False):
        loss = float(take_step(batch))
        if is_first and (step in (1, options.steps) or step % 50 == 0):
            print(f"step {step} loss {loss:.4f}", flush=True)
    if is_first:
        options.out.mkdir(parents=True, exist_ok=True)
        partial = target.with_name("partial.keras")
        model.save(partial)
        partial.rename(target)
        print(f"saved the model as {target}")


if __name__ == "__main__":
    main()

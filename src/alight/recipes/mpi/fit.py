"""Logistic regression by gradient descent, with the data divided among MPI ranks."""

import argparse

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
TRUE_WEIGHTS = np.array([2.0, -1.0, 0.5])


def my_examples(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Made up here. With real data, read this rank's part: `files[WORLD.rank :: WORLD.size]`."""
    random = np.random.default_rng(WORLD.rank)
    features = random.normal(size=(count, len(TRUE_WEIGHTS)))
    return features, features @ TRUE_WEIGHTS + random.logistic(size=count) > 0


def say(message: str) -> None:
    if WORLD.rank == 0:
        print(message, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--examples", type=int, default=50_000, help="for each rank")
    options = parser.parse_args()

    features, labels = my_examples(options.examples)
    total = WORLD.allreduce(len(labels))
    say(f"training with {WORLD.size} x rank, on {total:,} examples")
    weights = np.zeros(features.shape[1])
    for step in range(1, options.steps + 1):
        scores = features @ weights
        gradient = features.T @ ((1 + np.tanh(scores / 2)) / 2 - labels)
        sums = np.append(gradient, np.sum(np.logaddexp(0, scores) - labels * scores))
        WORLD.Allreduce(MPI.IN_PLACE, sums)
        weights -= 4 * sums[:-1] / total
        if step in (1, options.steps) or step % 10 == 0:
            say(f"step {step} loss {sums[-1] / total:.4f}")
    say(f"weights {weights.round(2)}, true weights {TRUE_WEIGHTS}")


if __name__ == "__main__":
    main()

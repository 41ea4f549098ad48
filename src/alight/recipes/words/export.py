"""Write the word vectors in formats that other tools read."""

from collections.abc import Iterator
from pathlib import Path

from embeddings import Embeddings
from ranks import progress
from store import writing


def lines(embeddings: Embeddings, separator: str) -> Iterator[tuple[str, str]]:
    """Each word and its numbers, with the nine digits that a float32 needs."""
    pattern = separator.join(["%.9g"] * embeddings.vectors.shape[1])
    for start in progress("exporting", list(range(0, len(embeddings.words), 4096))):
        rows = slice(start, start + 4096)
        for word, vector in zip(embeddings.words[rows], embeddings.vectors[rows], strict=True):
            yield word, pattern % tuple(vector.tolist())


def word2vec(embeddings: Embeddings, out: Path) -> list[Path]:
    """For gensim's KeyedVectors.load_word2vec_format."""
    with writing(out) as file:
        file.write(b"%d %d\n" % embeddings.vectors.shape)
        file.writelines(f"{word} {numbers}\n".encode() for word, numbers in lines(embeddings, " "))
    return [out]


def projector(embeddings: Embeddings, out: Path) -> list[Path]:
    """A folder with the two files that projector.tensorflow.org asks for."""
    out.mkdir(parents=True, exist_ok=True)
    paths = [out / "vectors.tsv", out / "metadata.tsv"]
    with writing(paths[0]) as vectors, writing(paths[1]) as metadata:
        metadata.write(b"word\tcount\n")
        for (word, numbers), count in zip(lines(embeddings, "\t"), embeddings.counts, strict=True):
            vectors.write(f"{numbers}\n".encode())
            metadata.write(f"{word}\t{count}\n".encode())
    return paths

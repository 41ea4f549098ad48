"""Explore the results of embed.py. With no question, it asks for one after another."""

import argparse
import io
import json
import os
import shlex
import shutil
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

from embeddings import Embeddings, Results
from store import Problem, printable, standard_form

HISTORY = Path(__file__).with_name(".history")
# Each question's words, and what it answers.
QUESTIONS = {
    "nearest": ("WORD", "the words closest in meaning"),
    "between": ("A B", "the words closest to both"),
    "analogy": ("A B C", "A is to B as C is to ...?"),
    "vector": ("WORD", "the word's numbers"),
    "search": ("TEXT...", "the passages closest in meaning"),
    "map": ("WORD...", "draw the words and their neighbours"),
    "export": ("FORMAT", "write the vectors as word2vec or projector"),
}
HELP = "\n".join(
    f"  {f'{name} {words}' + ' --out FILE' * (name in ('map', 'export')):26}{answer}"
    for name, (words, answer) in QUESTIONS.items()
)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage="%(prog)s DIR [QUESTION WORD...] [-n N] [--out FILE] [--json]",
        description=f"{__doc__}\n\nquestions:\n{HELP}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", metavar="DIR", type=Path, help="what embed.py was given as --out")
    parser.add_argument("question", metavar="QUESTION", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-n", type=int, default=10, help="how many answers (default: 10)")
    parser.add_argument("--out", metavar="FILE", type=Path, help="where map and export write")
    parser.add_argument("--json", action="store_true", help="answer in JSON")
    return parser


def check(name: str, words: list[str], options: argparse.Namespace) -> None:
    if name not in QUESTIONS:
        raise Problem(f"There is no question {name!r}. Ask one of: {', '.join(QUESTIONS)}.")
    wanted = QUESTIONS[name][0]
    if not words or (len(words) != len(wanted.split()) and not wanted.endswith("...")):
        raise Problem(f"Ask it like this: {name} {wanted}")
    if options.n < 1:
        raise Problem("-n must be 1 or more.")
    if name == "export" and words[0] not in ("word2vec", "projector"):
        raise Problem("The formats are word2vec and projector.")
    if (options.out is not None) != (name in ("map", "export")):
        raise Problem("map and export need --out FILE, and other questions do not take it.")
    if options.out and options.out.resolve().is_relative_to(options.folder.resolve()):
        raise Problem(f"Choose an --out that is not in {options.folder}, which embed.py replaces.")


def table(results: Results) -> str:
    lines = []
    for found in results:
        if "word" in found:
            lines.append(f"{found['score']:6.3f}  {found['word']:24}{found['count']:>9,} x")
        else:
            lines.append(printable(f"{found['score']:6.3f}  {found['file']}:{found['line']}"))
            width = min(100, shutil.get_terminal_size().columns) - 8
            lines += [f"{'':8}{line}" for line in textwrap.wrap(printable(found["text"]), width)]
    return "\n".join(lines)


def answer(embeddings: Embeddings, options: argparse.Namespace) -> str:
    name, words = options.question[0].lower(), options.question[1:]
    if name == "vector":
        vector = embeddings.vector(*words).tolist()
        return json.dumps({"vector": vector}) if options.json else " ".join(map(str, vector))
    if name == "map":
        from picture import save_map

        save_map(embeddings, words, options.n, options.out)
        files = [str(options.out)]
    elif name == "export":
        import export

        files = [str(path) for path in getattr(export, words[0])(embeddings, options.out)]
    else:
        words = [" ".join(words)] if name == "search" else words
        results = getattr(embeddings, name)(*words, n=options.n)
        return json.dumps({"results": results}) if options.json else table(results)
    return json.dumps({"files": files}) if options.json else printable(f"Wrote {', '.join(files)}")


def prepare_keyboard(vocabulary: list[str]) -> None:
    """Tab completes questions and words; the arrow keys recall lines, from earlier days too."""
    import atexit
    import readline

    matches: list[str] = []

    def complete(start: str, number: int) -> str | None:
        if number == 0:
            first = not readline.get_line_buffer()[: readline.get_begidx()].strip()
            start = standard_form(start)
            questions = [name for name in QUESTIONS if first and name.startswith(start)]
            matches[:] = questions or [word for word in vocabulary if word.startswith(start)][:200]
        return f"{matches[number]} " if number < len(matches) else None

    def remember() -> None:
        with suppress(OSError):
            readline.write_history_file(HISTORY)

    readline.set_completer(complete)
    libedit = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if libedit else "tab: complete")
    readline.set_history_length(1000)
    with suppress(OSError):
        readline.read_history_file(HISTORY)
    atexit.register(remember)


def split(line: str) -> list[str]:
    """As a shell would, except that an apostrophe is only an apostrophe."""
    lexer = shlex.shlex(line, posix=True)
    lexer.quotes, lexer.commenters, lexer.whitespace_split = '"', "", True
    try:
        return list(lexer)
    except ValueError:
        return line.split()


def converse(embeddings: Embeddings, start: argparse.Namespace) -> None:
    guide = f"{HELP}\nA word alone means nearest; add -n 20 for more. Tab completes. quit leaves."
    if at_terminal := sys.stdin.isatty():
        prepare_keyboard(embeddings.words)
        print(f"{len(embeddings.words):,} words. Ask:\n{guide}")
    while True:
        try:
            words = split(input("words> " if at_terminal else ""))
            if words in (["quit"], ["exit"]):
                return
            if words in ([], ["help"], ["?"]):
                print(guide)
                continue
            options = make_parser().parse_intermixed_args(
                [str(start.folder.resolve()), *words],
                argparse.Namespace(n=start.n, json=start.json),
            )
            if len(options.question) < 2 and words[0].lower() not in QUESTIONS:
                options.question = ["nearest", *options.question]
            check(options.question[0].lower(), options.question[1:], options)
            print(answer(embeddings, options), flush=True)
        except EOFError:
            return
        except (Problem, OSError) as problem:
            print(printable(str(problem)), file=sys.stderr)
        except (KeyboardInterrupt, SystemExit):  # argparse has said what was wrong
            print()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show every word
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = make_parser()
    options = parser.parse_intermixed_args()
    if str(options.folder) in QUESTIONS and not options.folder.exists():
        parser.error("Name the folder of results first, and then the question.")
    try:
        if options.question:
            check(options.question[0].lower(), options.question[1:], options)
    except Problem as problem:
        parser.error(printable(str(problem)))
    try:
        embeddings = Embeddings(options.folder)
        if options.question:
            print(answer(embeddings, options), flush=True)
        else:
            converse(embeddings, options)
    except BrokenPipeError:  # as after `| head`; Python would complain again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Problem as problem:
        sys.exit(printable(str(problem)))
    except OSError as error:
        sys.exit(printable(f"{error.filename or 'query.py'}: {error.strerror or error}"))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()

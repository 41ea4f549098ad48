"""Take the laptop's own options out of a command line, and see what the rest asks for."""

import importlib

OWN_OPTIONS = ("--host", "--send", "--send-env", "--replace")
_GROUPS = ("env", "site")
# These end in a command of the user's, in which every word is the user's.
_WRAPPERS = ("run", "env exec")


class CommandLine:
    """Reads as click will, but loads click only to learn whether an option takes a value."""

    def __init__(self, argv: list[str]) -> None:
        self.own: dict[str, list[str]] = {option: [] for option in OWN_OPTIONS}
        self.rest: list[str] = []
        self.name = ""
        """The subcommand, such as `status` or `env exec`."""
        self.options: dict[str, str] = {}
        self.arguments: list[str] = []
        words = list(argv)
        while words:
            word = words.pop(0)
            option, joined, value = word.partition("=")
            if option in OWN_OPTIONS:
                self.own[option].append(value if joined or not words else words.pop(0))
                continue
            self.rest.append(word)
            if word == "--" or (word == "-m" and self.name in _WRAPPERS):
                break
            if word.startswith("-") and word != "-":
                self.options[option] = value
                if not joined and words and words[0][:1] != "-" and self._takes_value(word):
                    self.options[option] = words.pop(0)
                    self.rest.append(self.options[option])
            elif not self.name or self.name in _GROUPS:
                self.name = f"{self.name} {word}".strip()
            else:
                self.arguments.append(word)
                if self.name in _WRAPPERS:
                    break
        self.rest += words
        self.arguments += words

    def has(self, *options: str) -> bool:
        return any(option in self.options for option in options)

    @property
    def files(self) -> list[str]:
        """The words that may name files for alight itself to read."""
        named = [self.options.get(option, "") for option in ("--log", "--sweep")]
        return [word for word in (self.arguments if self.name == "check" else named) if word]

    def rename(self, old: str, new: str) -> None:
        """Change the first mention of a file, as an argument or as an option's value."""
        for words in (self.rest, self.arguments):
            for at, word in enumerate(words):
                if word == old or (word.startswith("--") and word.partition("=")[2] == old):
                    words[at] = word.removesuffix(old) + new
                    break
        self.options = {key: new if value == old else value for key, value in self.options.items()}

    def drop_unless_known(self, *options: str) -> None:
        """For an option that means something to the laptop, whatever the command."""
        for option in self.options.keys() & options & set(self.rest):
            if option not in self._known_options():
                self.rest.remove(option)

    def _takes_value(self, word: str) -> bool:
        """Whether the next word belongs to this option: true of `-yN`, false of `-N2`."""
        known = self._known_options()
        if word.startswith("--"):
            return known.get(word, False)
        *flags, last = (known.get(f"-{letter}", False) for letter in word[1:])
        return last and not any(flags)

    def _known_options(self) -> dict[str, bool]:
        """The subcommand's options, and whether each takes a value."""
        from alight.cli.group import COMMANDS

        first, _, second = self.name.partition(" ")
        if first not in COMMANDS:
            return {}
        command = importlib.import_module(f"alight.cli.{first}").command
        if second:
            command = command.commands.get(second, command)
        options = (each for each in command.params if each.param_type_name == "option")
        return {word: not (each.is_flag or each.count) for each in options for word in each.opts}

"""The variables of one shell, or of one branch in it."""

from collections.abc import Sequence

from msgspec import Struct

from alight.checks.trace import WATCHED


class Binding(Struct, frozen=True):
    items: tuple[str, ...]  # one for a string, any number for an array, none once unset
    exported: bool = False


class Scope:
    def __init__(
        self,
        parent: "Scope | None" = None,
        arguments: Sequence[str] | None = None,
        *,
        new_process: bool = False,
    ) -> None:
        self.parent = parent
        self.new_process = new_process
        self.bindings = {str(n): Binding((word,)) for n, word in enumerate(arguments or (), 1)}
        if arguments is not None:
            self.bindings["@"] = Binding(tuple(arguments))

    def find(self, name: str) -> tuple[Binding | None, bool]:
        """The nearest binding, and whether it is out of reach for lack of `export`."""
        scope: Scope | None = self
        inherited = False
        while scope:
            if binding := scope.bindings.get(name):
                return binding, inherited and not binding.exported
            inherited = inherited or scope.new_process
            scope = scope.parent
        return None, False

    def get(self, name: str) -> Binding | None:
        binding, hidden = self.find(name)
        return None if hidden else binding

    def environment(self) -> dict[str, str]:
        bindings = ((name, self.get(name)) for name in WATCHED)
        return {name: b.items[0] for name, b in bindings if b and b.exported and b.items}

"""Decide whether a command line belongs on another machine, and send it there."""


def forward(argv: list[str]) -> int | None:
    """The exit status if the command ran on a host; None if it is to run here."""
    return None

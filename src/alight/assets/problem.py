"""Why a download failed, and how much that matters."""

from alight.assets.asset import Asset
from alight.errors import AlightError, Finding
from alight.node.load import classify
from alight.units import format_size

_LOGIN = "run `hf auth login` or export HF_TOKEN"
_FIXES = {
    "absent": f"Check the spelling. If it is private on the Hub, {_LOGIN}.",
    "gated": "Ask for access at {page} and wait until it is granted; then " + _LOGIN + ".",
    "large": "Add --yes to download it, or list it under `assets` in alight.toml.",
    "disk": "Free some space, or export HF_HOME (or ALIGHT_STORE) as a folder with more room.",
    "unreachable": "Check this machine's network or proxy, then try again.",
    "unverified": "Load it once in the `prepare` command of alight.toml.",
}
# These show that the job cannot work, if it certainly loads the asset.
_FATAL = ("gated", "large", "disk")


class Problem(AlightError):
    """`kind` is a key of _FIXES, or "other"; the message is a clause that gives the reason."""

    def __init__(self, kind: str, reason: str, fix: str = "") -> None:
        super().__init__(reason, fix or _FIXES.get(kind, ""))
        self.kind = kind

    def finding(self, asset: Asset, *, online: bool) -> Finding:
        """Only what the user declared, or what is real and certainly loaded, can stop a run."""
        fatal = self.kind == "gated" or (self.kind in _FATAL and not online)
        stops = asset.certainty == "declared" or (asset.certainty == "certain" and fatal)
        page = f"https://huggingface.co/{'datasets/' * (asset.kind == 'dataset')}{asset.name}"
        verb = "may not load offline" if self.kind == "unverified" else "was not downloaded"
        return asset.finding(
            f"asset-{self.kind}",
            "error" if stops and self.kind != "unverified" else "warning",
            f"{asset.label} {verb}: {self.message.rstrip('.')}.",
            self.fix.replace("{page}", page)
            if asset.kind != "nltk" or self.kind != "absent"
            else "Check the spelling.",
        )


def problem_for(error: BaseException) -> Problem:
    return Problem(*classify(error))


def too_large(size: int) -> Problem:
    return Problem("large", f"it takes {format_size(size)}")

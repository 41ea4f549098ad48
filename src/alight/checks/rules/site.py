"""What holds on one site: its names, its rules, its network and its way with GPUs."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from alight.checks.launchers import programs
from alight.checks.layout import wants_gpus
from alight.checks.modules import installed_modules
from alight.checks.rule import Problem, rule
from alight.checks.script import Script
from alight.checks.trace import Call, known
from alight.checks.values import gres_gpus, ranges
from alight.errors import did_you_mean
from alight.sites.schema import Rules

_INSTALLS = (
    r"(pip|uv pip|conda|mamba|micromamba) (install|create|env (create|update)|sync)\b|uv sync"
)
_DOWNLOADS = (
    r"(wget|curl|aria2c) .*(https?|ftp)://(?!localhost|127\.)|git (clone|pull|fetch|lfs pull)\b"
    r"|(hf|huggingface-cli) (download|upload|login|auth login)|wandb (login|sync|agent|online)"
    r"|(apptainer|singularity) .*(docker|library|oras)://|kaggle |gdown |gsutil |aws s3 "
    r"|python .*-m (nltk\.downloader|spacy download)|python .*--push.to.hub(?![= ][Ff]alse)"
)


def _rules(script: Script) -> Rules:
    return script.site.rules if script.site else Rules()


def _spelt(script: Script, call: Call) -> str:
    return script.trace.show(" ".join((call.name, *call.arguments)))


def _loaded_modules(script: Script) -> Iterator[tuple[str, Call]]:
    for call in script.named("module", "ml"):
        words = [word for word in call.arguments if not word.startswith("-")]
        if words[:1] in (["load"], ["add"]):
            yield from ((word, call) for word in words[1:] if known(word))
        elif call.name == "ml" and words and not re.fullmatch(_OTHER_VERBS, words[0]):
            yield from ((word, call) for word in words if known(word))


_OTHER_VERBS = (
    "purge|list|use|unuse|unload|rm|swap|switch|reset|restore|r|save|av|avail|spider|show"
)


@rule("warning")
def retired_name(script: Script) -> Iterator[Problem]:
    """The script names a partition, module or path that the site has given up."""
    rules = _rules(script)
    for name in script.options.get("partition", "").split(","):
        if advice := rules.retired_partitions.get(name):
            yield Problem(
                script.header.line("partition"), f"The partition {name} is retired.", advice
            )
    for name, call in _loaded_modules(script) if rules.retired_modules else ():
        for retired, advice in rules.retired_modules.items():
            if fnmatchcase(name, retired) or name.startswith(retired.rstrip("/") + "/"):
                yield Problem(script.locate(call, name), f"The module {name} is retired.", advice)
                break
    for path, advice in rules.retired_paths.items():
        for number, line in enumerate(script.lines, 1):
            if path in re.sub(r"(^|\s)#(?!SBATCH).*", "", line):
                yield Problem(number, f"{path} is retired.", advice)


@rule("error")
def site_option(script: Script) -> Iterator[Problem]:
    """The site requires an option that is missing, or forbids one that is there. A missing one
    is a warning, as it may be given on submission."""
    site, header = script.site, script.header
    if not site or not script.options:
        return
    for name, advice in site.rules.required_options.items():
        if name not in script.options:
            yield Problem(header.line(), f"{site.name} requires --{name}.", advice, (), "warning")
    for name, advice in site.rules.forbidden_options.items():
        if name in script.options:
            message = f"--{name} should not be used on {site.name}."
            yield Problem(header.line(name), message, advice, (), "warning")
    last = max((last for _, last in ranges(script.options.get("array", ""))), default=0)
    if site.max_array_size and last >= site.max_array_size:
        message = f"Array indices on {site.name} end at {site.max_array_size - 1}."
        yield Problem(header.line("array"), message, "Let each task do several pieces of the work.")
    if site.typed_gpus is False and re.search(
        "[A-Za-z]", gres_gpus(script.options.get("gres")) or ""
    ):
        message = f"{site.name} takes GPU requests without a type."
        yield Problem(header.line("gres"), message, "Write --gres=gpu:COUNT.", (), "warning")


@rule("warning")
def unset_site_variable(script: Script) -> Iterator[Problem]:
    """The script uses a variable, such as `$SCRATCH`, that this site does not set."""
    unset = _rules(script).unset_variables
    for read in (
        {each.name: each for each in reversed(script.trace.reads)}.values() if unset else ()
    ):
        if read.name in unset and not read.guarded and not script.sources_before(read.line):
            message = f"This site does not set ${read.name}, so it is empty."
            yield Problem(script.locate(read, read.name), message, unset[read.name])


@rule("warning")
def unknown_module(script: Script) -> Iterator[Problem]:
    """The module system does not know this module. Checked only on the cluster itself."""
    if (
        not script.site
        or not script.site.is_here
        or re.search(r"(module|ml) use|MODULEPATH", script.text)
    ):
        return
    for name, call in _loaded_modules(script):
        if call.conditional or script.sources_before(call.line) or not installed_modules():
            continue
        if name.removesuffix("/default").rstrip("/") not in installed_modules():
            hint = did_you_mean(name, installed_modules()) or "See `module avail`."
            yield Problem(script.locate(call, name), f"There is no module {name} here.", hint)


@rule("warning")
def download_on_offline_node(script: Script) -> Iterator[Problem]:
    """The compute nodes have no internet, so a download hangs while the job is charged."""
    if (
        not script.site
        or script.site.online is not False
        or re.search("(?i)https?_proxy", script.text)
    ):
        return
    message = (
        f"{script.site.name}'s compute nodes are offline: this hangs, and the time is charged."
    )
    for call in script.trace.calls:
        text = _spelt(script, call)
        local = re.search(r"--no-index|--offline|\.whl\b|git clone /", text)
        model = re.search(
            r"--(model|pretrained|tokenizer|dataset)[\w-]*[= ]([\w-]+/[\w.-]+)( |$)", text
        )
        if re.match(f"{_INSTALLS}|{_DOWNLOADS}", text) and not local:
            yield Problem(call.line, message, "Do it on the login node, before or after the job.")
        elif re.search(r"--report.to[= ]wandb", text) and not re.search(
            "WANDB_(MODE|DISABLED)", script.text
        ):
            yield Problem(script.locate(call, "wandb"), message, "Export WANDB_MODE=offline.")
        elif (
            model
            and re.search(r"-.*[A-Z\d]|[A-Z\d].*-", model[2])
            and not re.search(r"HF_\w+_OFFLINE|TRANSFORMERS_OFFLINE", script.text)
        ):
            fix = (
                "If that is on the Hugging Face Hub, download it first and export HF_HUB_OFFLINE=1."
            )
            yield Problem(
                script.locate(call, model[2]),
                message.replace("this hangs", f"fetching {model[2]} hangs"),
                fix,
            )


@rule("warning")
def install_in_gpu_job(script: Script) -> Iterator[Problem]:
    """Packages are installed while the job's GPUs stand idle. Reported only with a site."""
    if not script.site or not wants_gpus(script.options):
        return
    for call in script.trace.calls:
        text = _spelt(script, call)
        # Installing prepared wheels onto a node's own disk is what some sites advise.
        if re.match(_INSTALLS, text) and not re.search(r"--no-index|--offline|--no-deps", text):
            message = "The job's GPUs stand idle while this installs."
            yield Problem(call.line, message, "Build the environment first: `alight env build`.")
            return


@rule("warning")
def isolated_gpus(script: Script) -> Iterator[Problem]:
    """On AMD nodes, `--gpus-per-task` and `--gpu-bind` cut the direct links between the GPUs."""
    site = script.site
    partition = site and site.partition(script.options.get("partition", ""))
    if not site or not partition or "allow-task-sharing" in script.text:
        return
    if any(nodes.vendor == "amd" for nodes in site.nodes_of(partition)):
        for call, layout in programs(script):
            if layout.gpus_per_task and (layout.tasks_per_node or 0) > 1:
                message = "Each task gets its GPU in a cgroup of its own, which breaks direct GPU traffic."
                fix = "Use --gpus-per-node, or give srun --gres-flags=allow-task-sharing."
                line = (
                    script.header.line("gpus-per-task")
                    if "gpus-per-task" in script.options
                    else call.line
                )
                yield Problem(line, message, fix)

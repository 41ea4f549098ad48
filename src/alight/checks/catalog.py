"""Every rule, by topic, in the order in which they run."""

from alight.checks.rule import rules_of
from alight.checks.rules import (
    batch,
    counts,
    directives,
    file,
    gpus,
    ignored,
    logs,
    rendezvous,
    resources,
    site,
    syntax,
    variables,
)

TOPICS = {
    "The file": rules_of(file),
    "The header": rules_of(ignored, directives, resources, logs),
    "The shell": rules_of(syntax, batch, variables),
    "Launcher and allocation": rules_of(counts, rendezvous, gpus),
    "The site": rules_of(site),
}
RULES = {each.id: each for rules in TOPICS.values() for each in rules}

"""Every rule, by topic, in the order in which they run."""

from alight.checks.rule import rules_of
from alight.checks.rules import (
    arguments,
    arithmetic,
    assignments,
    background,
    batch,
    counts,
    directives,
    file,
    gpus,
    ignored,
    limits,
    logs,
    mammoth,
    rendezvous,
    resources,
    site,
    syntax,
    variables,
)

TOPICS = {
    "The file": rules_of(file),
    "The header": rules_of(ignored, directives, resources, arithmetic, logs),
    "The shell": rules_of(syntax, assignments, background, batch, variables),
    "Launcher and allocation": rules_of(arguments, counts, rendezvous, gpus, mammoth),
    "The site": [*limits.LIMIT_RULES, *rules_of(site, limits)],
}
RULES = {each.id: each for rules in TOPICS.values() for each in rules}

import os
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from alight.planning.words import in_script
from alight.shell import Variable, join, quote_expanding
from alight.terminal import printable

WORDS = st.one_of(st.binary().map(os.fsdecode), st.text("$`'\"\\{}! *~#\r\né\u202ea")).map(
    lambda word: word.replace("\0", "")
)


def echoed(words, before=""):
    script = os.fsencode(f"{before}\nprintf '%s\\0' {words}")
    output = subprocess.run(["bash"], input=script, capture_output=True, check=True).stdout
    return os.fsdecode(output).split("\0")[:-1]


@settings(max_examples=25)
@given(st.lists(WORDS, min_size=10))
def test_quoted_words_stay_text_on_one_line(words):
    assert echoed(join(words)) == words
    assert join(words).isprintable()
    filled = " ".join(in_script(f"{word}-{{key}}", {"key": '"$v"'}) for word in words)
    assert echoed(filled, "v='a b'") == [f"{word}-a b" for word in words]


def test_only_plain_variables_are_expanded():
    text = '$A/${A}x "$(id)" `id` \\'
    assert echoed(quote_expanding(text), "A='a b'") == ['a b/a bx "$(id)" `id` \\']


def test_the_users_own_value_wins_unless_forced():
    exports = (Variable("A", "ours"), Variable("B", "ours", force=True), Variable("C", "x }'y"))
    script = "A=mine B=mine\n" + "\n".join(variable.export() for variable in exports)
    assert echoed('"$A" "$B" "$C"', script) == ["mine", "ours", "x }'y"]


def test_control_characters_are_shown_not_obeyed():
    assert printable("a\x1b]0;title\x07\rb\udcff") == "a\\x1b]0;title\\x07\\rb\\udcff"

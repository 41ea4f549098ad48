"""The `words` recipe's modules import one another by plain name, as in a user's folder."""

import sys

from tests.recipes.support import WORDS

sys.path.append(str(WORDS))

"""The one rule by which every list is searched: each word, in any order, whatever its case and accents."""

import re
import unicodedata

_MOST_WORDS = 12
_LONGEST_QUERY = 500
_SHORT_NUMBER = re.compile(r"[0-9]{1,3}")
_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNCTUATION = ".;:!?()\"'“”«»"
_PLAIN = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "\N{LATIN SMALL LETTER DOTLESS I}": "i",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{HYPHEN}": "-",
    "\N{EN DASH}": "-",
    "\N{MINUS SIGN}": "-",
}
"""What a plain keyboard has for the signs that Unicode does not take apart."""
_NOT_PLAIN = re.compile(f"[{''.join(_PLAIN)}]")


def fold(text: str) -> str:
    """Spell a text in lower case, without accents, and with a space for an underscore or a line's end."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = _NOT_PLAIN.sub(lambda sign: _PLAIN[sign[0]], text)
    return text.lower().replace("_", " ").replace("\n", " ")


class Search:
    """What a person has typed into a search box.

    It is matched against a row's folded words and, on a second line, its figures: times, scores and coordinates.
    """

    def __init__(self, query: str) -> None:
        typed = fold(query[:_LONGEST_QUERY]).replace(",", " ").split()
        stripped = (word.strip(_PUNCTUATION) or word for word in typed)
        self.words = list(stripped)[:_MOST_WORDS]
        self.patterns = [_pattern(word) for word in self.words]
        """One for each word. Python and Arrow read them alike."""
        self.reads_figures = any(map(_may_be_figure, self.words))
        """False if a row's figures cannot matter, so that a long list need not write them."""
        self._compiled = [re.compile(pattern) for pattern in self.patterns]

    def finds(self, words: str, figures: str = "") -> bool:
        """Say whether a row that shows these has every word of the search."""
        text = f"{fold(words)}\n{fold(figures)}" if self.reads_figures else fold(words)
        return all(pattern.search(text) for pattern in self._compiled)


def _may_be_figure(word: str) -> bool:
    return any(map(str.isdigit, word)) and not _SHORT_NUMBER.fullmatch(word)


def _pattern(word: str) -> str:
    """Make a word's pattern. A few digits are in most figures and long ids, so a number is sought more narrowly."""
    number_starts = r"(?:.*[^0-9.\n])?"
    if _SHORT_NUMBER.fullmatch(word):
        is_code = word.startswith("0")
        return f"^{number_starts}{word}(?:[^0-9]|$)" if is_code else f"^{number_starts}0*{word}"
    if word.isdecimal():
        return f"^.*(?:\\n{number_starts})?{word}"
    return re.escape(word)

"""Any text in LaTeX's math mode, by commands that pdfLaTeX with amsmath and a notebook's MathJax both know."""

from __future__ import annotations

import re
import unicodedata

from anyascii import anyascii

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi varpi rho varrho "
    "sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK = dict(zip("αβγδϵεζηθϑικλμνξπϖρϱσςτυϕφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
_SIGN_NAMES = "mu Delta ell hbar cdot cdot times pm infty wedge sim ast vert"
_SIGNS = dict(zip("µ∆ℓℏ·⋅×±∞^~*|", _SIGN_NAMES.split(), strict=True))
_ACCENT_NAMES = "grave acute hat tilde bar breve dot ddot mathring check"
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c", _ACCENT_NAMES.split(), strict=True))
_AS_TEXT = "ßøØłŁæÆœŒçÇşŞ‰€£"  # LaTeX's default fonts have these, but not in math mode.
_COMMANDS = (
    {letter: rf"{{\{name}}}" for letter, name in (GREEK | _SIGNS).items()}
    | {letter: rf"\text{{{letter}}}" for letter in _AS_TEXT}
    | {sign: f"\\{sign}" for sign in "#$%&_{} "}
    | {sign: f"{{{sign}}}" for sign in "<>=[]"}  # Braces also keep them from making a tag or a link in Markdown.
    | {"\\": r"\backslash{}", "`": r"\grave{\ }", "°": r"{{}^{\circ}}", "−": "-"}
)
_SCRIPTS = {"<super>": "^", "<sub>": "_"}


def latex_text(text: str) -> str:
    """Upright. Nothing in it is taken for a command, or for HTML. Letters that have no command stay as they are."""
    accented = re.findall("(?s).[\u0300-\u036f]*", unicodedata.normalize("NFC", text))
    return rf"\mathrm{{{''.join(map(_letter, accented))}}}"


def portable(latex: str) -> str:
    """With the letters that pdfLaTeX lacks transliterated, in typewriter type to tell them from the Latin ones."""

    def transliterated(run: re.Match[str]) -> str:
        latin = "".join(anyascii(letter) or "?" for letter in run[0])
        return rf"\mathtt{{{''.join(map(_letter, latin))}}}"

    return re.sub(rf"[^\0-\x7f{_AS_TEXT}]+", transliterated, latex)


def _letter(letter: str) -> str:
    """One letter, with any combining accents."""
    if letter in _COMMANDS:
        return _COMMANDS[letter]
    if not letter.isprintable():
        return _COMMANDS[" "]
    decomposed = unicodedata.normalize("NFD", letter)
    base, marks = decomposed[0], decomposed[1:]
    if marks and not (base.isascii() or base in GREEK):
        return letter
    if marks and marks[-1] in _ACCENTS:
        return rf"\{_ACCENTS[marks[-1]]}{{{_letter(decomposed[:-1])}}}"
    if marks:  # The letter before an accent that has no command may itself need escaping.
        return _letter(letter[0]) + letter[1:] if len(letter) > 1 else letter
    kind, plainer = unicodedata.decomposition(letter).partition(" ")[0], unicodedata.normalize("NFKC", letter)
    if kind in _SCRIPTS:
        return f"{{{{}}{_SCRIPTS[kind]}{{{''.join(map(_letter, plainer))}}}}}"
    return "".join(map(_letter, plainer)) if kind in ("<compat>", "<square>", "<wide>") else letter

"""Finds where secrets stand in a text or a command line.

Every pattern looks a bounded way ahead, or else its match is skipped over, so the time is linear. Patterns are left
to `re` to compile at first use, since most texts have no cue.
"""

import re
from typing import Iterator, List, Optional, Sequence, Tuple

from .names import CUES, PASSWORD, PLAIN, is_placeholder, is_secret, is_switch, kind_of, looks_random, words_of

Span = Tuple[int, int]

# Secrets that are known by their look. Each has a cue that is searched for first, and its group is what to mask.
_SHAPES = (
    (
        "://",
        r"""://[^\s/:'"\[]{0,200}:(?![/\\]|\d{1,5}[/?#,])"""  # a user's name, and no port after it
        r"""((?:(?!://)[^\s'"@])+"""
        r"""(?:@(?![\w-]{1,63}[.:][\w.:-]{1,200}/)[^\s'"@,]{0,99}){0,3})@(?!sha256)""",  # an @ that no host follows
    ),
    ("://", r"://([\w-]{20,200})(?::|:x-oauth-basic)?@(?![\w.]{1,99}\.windows\.net)"),
    ("hooks", r"(?:hooks\.slack\.com/\w{1,20}|discord(?:app)?\.com/api/webhooks)/([\w/-]{16,})"),
    ("earer ", r"\b[Bb]earer ((?![a-z]{1,20}\b)[\w.~+/=-]{8,})"),
    ("PRIVATE KEY", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----\s{0,9}((?:[^-]|-(?!----)){16,})"),
    ("uth", r"""(?:\bauth ?= ?|(?:Basic|Digest)Auth)\([^,()\n]{1,99}, ?["']([^"'\n]{1,200})["']\)"""),
    ("curl ", r"""\bcurl [^\n|;]{0,200}?(?:-u|--user)[ =]?["']?[^\s:]{1,99}:([^\s"']+)"""),
    (" -p", r"""\b(?:sshpass|docker login[^\n|;&]{0,99}?) -p ?["']?([^\s"']+)"""),
    ("mysql", r"""\bmysql\w{0,9} (?:[^\n|;&]{0,200}? )?-p["']?([^\s"']+)"""),
    ("@tcp(", r"""\b[\w.-]{1,99}:([^\s"']{1,200})@tcp\("""),  # MySQL's, as Go programs write it
    (".get(", r"""\.get\(["'][\w.]{0,40}(?:password|passwd|secret)["'], ?["']([^"'\n]{1,200})["']\)"""),
    ("</", r"(?i)<(?:\w{0,40}(?:password|secret)|api_?key)>([^<\n]{1,200})</"),
    ("wd=", r";[Pp]wd=([^\s;\"']+)"),  # ODBC's
    ("wandb login", r"\bwandb login(?: --[\w-]{1,20}(?:[ =]http\S{1,200})?){1,4} ((?:local-)?[0-9a-f]{40})\b"),
    (".login(", r"""\.login\([^,()=\n]{1,99}, ?["']([^"'\n]{1,200})["']\)"""),  # SMTP's and FTP's
    ("hf_", r"(?<![A-Za-z0-9])(hf_(?:oauth_)?[A-Za-z0-9]{24,})"),
    ("api_org_", r"\b(api_org_[A-Za-z0-9]{24,})"),
    ("wandb_v", r"\b(wandb_v\d_\w{24,})"),
    ("gh", r"\b(gh[pousr]_[A-Za-z0-9]{20,})"),
    ("github_pat_", r"\b(github_pat_\w{20,})"),
    ("glpat-", r"\b(glpat-[\w.-]{20,})"),
    ("sk-", r"(?<![\w-])(sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,}))"),
    ("k_", r"\b((?:[sr]k_(?:live|test)|gsk)_[A-Za-z0-9]{20,})"),
    ("xox", r"\b(xox[abeprs]-[\w-]{10,})"),
    ("IA", r"\b(A[KS]IA[A-Z0-9]{16})\b"),
    ("AIza", r"\b(AIza[\w-]{30,})"),
    ("ya29.", r"\b(ya29\.[\w.-]{20,})"),
    ("pypi-Ag", r"\b(pypi-Ag[\w-]{40,})"),
    ("eyJ", r"(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w.-]{8,})"),
    (":AA", r"(?<!\d)\d{8,10}:(AA[\w-]{30,})"),  # a Telegram bot's
)

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_NAME_CHARACTERS = _LETTERS + _LETTERS.upper() + "0123456789_.-"
_LONGEST_NAME, _LONGEST_JUDGED = 80, 200
_QUOTE = r"""'"'"'|\"\"\"|'''|\\{0,3}["']"""  # the first is how shlex writes a quote inside quotes
_LINK = (
    rf"(?P<closing>(?:{_QUOTE})\]?)?"
    r"(?P<link>(?:: ?[\w.]{1,20}(?:\[[\w., |]{1,40}\]| \| None)? (?==))?[ \t]{0,40}(?:[=!:]?=|:)[ \t]{0,40}"
    r"|,[^()\n]{0,99}?\bdefault ?= ?|\) or (?=[\"'])|, ?|\(|[ \t]{1,40}(?:\\\n[ \t]{0,40})?)"
    rf"(?:(?:\(\s{{0,40}})?[bfru]?(?P<quote>{_QUOTE}))?"
)
_SCHEME = r"(?i)(?:bearer|basic|token|digest) (?=\S)"
_PROSE = ("and", "argument", "flag", "for", "if", "is", "option", "or", "to", "was", "with")  # "pass --token to log in"
_TYPES = ("str", "bytes", "int", "bool", "Any", "Tensor", "SecretStr")


def spans_in(text: str, is_literal: bool = False) -> List[Span]:
    """`is_literal` says that the text is a command or a settings file, and no program."""
    spans = list(_named(text, is_literal))
    for cue, pattern in _SHAPES:
        if cue in text:
            spans += [found.span(1) for found in re.finditer(pattern, text) if not is_placeholder(found.group(1))]
    return spans


def spans_in_command(words: Sequence[str]) -> Iterator[Tuple[str, List[Span]]]:
    """Each word, with its secrets. A word may be a value, a setting, or a whole script for a shell."""
    line = " ".join(words)
    across = spans_in(line, is_literal=True)
    start, previous = 0, ""
    for word in words:
        end = start + len(word)
        spans = [
            (max(left, start) - start, min(right, end) - start)
            for left, right in across
            if left < end and right > start
        ]
        # A value runs to the end of its word, whatever spaces or quotes it has.
        setting = re.match(r"[-+]{0,2}[\w.-]{1,80}=", word)
        is_script = bool(re.fullmatch(r"-[a-z]{0,4}c|--wrap", previous))
        if setting and not is_script and is_secret(setting.group()[:-1], word[setting.end() :]):
            spans.append((setting.end(), len(word)))
        elif re.fullmatch(r"--?[\w.-]{1,80}", previous) and _is_a_flags_secret(previous, word):
            spans.append((0, len(word)))
        yield word, spans
        start, previous = end + 1, word


def _is_a_flags_secret(flag: str, word: str) -> bool:
    if word.startswith("-") or is_switch(flag):
        return not word.startswith("--") and looks_random(word) and is_secret(flag, word)
    return is_secret(flag, word)


def _named(text: str, is_literal: bool) -> Iterator[Span]:
    """Values that follow a name such as `api_key`."""
    done = 0
    lowered = text.encode("ascii", "replace").lower().decode()  # lower() alone could change the length
    for cue in re.finditer(rf"(?:{CUES})[a-z0-9_.-]{{0,40}}", lowered):
        if cue.start() >= done:
            before = text[max(cue.start() - _LONGEST_NAME, 0) : cue.start()]
            name = before[len(before.rstrip(_NAME_CHARACTERS)) :] + text[cue.start() : cue.end()]
            span = _value_after(name, text, cue.end(), is_literal) if kind_of(name) != PLAIN else None
            if span:
                done = span[1]
                yield span


def _value_after(name: str, text: str, position: int, is_literal: bool) -> Optional[Span]:
    found = re.compile(_LINK).match(text, position)
    if not found:
        return None
    start, link, quote = found.end(), found.group("link"), found.group("quote")
    closing = found.group("closing")
    scheme = re.compile(_SCHEME).match(text, start) if "auth" in name.lower() else None
    start = scheme.end() if scheme else start
    is_in_url = text[max(position - len(name) - 1, 0)] in "?&"
    if quote:
        extent = rf"(?:(?!{re.escape(quote)})\\?.)*"
    elif words_of(name).endswith("cookie"):
        extent = r"""[^\n"']*"""
    else:
        extent = r"""[^\s"'`&#]*""" if is_in_url else r"""(?:(?!\\+["'n]|&&|;\s)[^\s"'`])*"""
    value = re.compile(extent).findall(text[start : start + _LONGEST_JUDGED])[0]
    is_flag = name.startswith("-")

    if link.startswith(",") and "default" not in link:
        # `["--token", "x"]` and `getenv("HF_TOKEN", "x")`, but not a list of names.
        is_default = name.isupper() and not re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value)
        is_default = is_default or looks_random(value)
        is_one = bool(closing and quote) and (is_flag or is_default) and _is_a_flags_secret(name, value)
    elif link.strip() in ("", "\\", "("):
        # With no sign between them, only a flag's name is good evidence: `wandb login x` needs a value that looks it.
        is_plausible = value not in _PROSE if is_flag else looks_random(value) and bool(quote or link != "(")
        is_one = is_plausible and not closing and _is_a_flags_secret(name, value)
    elif quote:
        is_after_a_string = not closing and re.match(r"[\s,)\]}]|[+.][\w.]+(?:[+()]|$)", value)  # `input("Password: ")`
        is_one = not is_after_a_string and is_secret(name, value)
    elif is_flag:
        is_one = link == "=" and is_secret(name, value)
    else:
        is_value = is_literal or is_in_url or bool(scheme)
        is_last = bool(re.match(r"[ \t\r]*(?:#|\n|$)", text[start + len(value) : start + len(value) + 40]))
        is_value = is_value or not _reads_as_code(name, link, value, is_last)
        is_one = is_value and is_secret(name, value.rstrip(",)]") if value[:1].isalnum() else value)
    if not is_one:
        return None
    whole = re.compile(extent).match(text, start)
    return whole.span() if whole else None


def _reads_as_code(name: str, link: str, value: str, is_last: bool) -> bool:
    """Of a value with no quotes: `token=args.token` and `token: str` are code, and `password=hunter2` is not."""
    word = value.rstrip(",)]}:")
    if re.match(r"[(\[{<]|-[a-z_]+$|[A-Za-z_][\w.]*(?:[(\[]|\)+[.\[])", value) or word in _TYPES:
        return True
    if looks_random(word) or (link == "=" and name.isupper()):
        return False
    if not re.fullmatch(r"[A-Za-z_][\w.]*", word):
        return link != "=" and len(word) < 6
    is_named_alike = words_of(word).split(" ")[-1] == words_of(name).split(" ")[-1]
    if word != value or "." in word or is_named_alike:
        return True
    if link == "=" or (len(word) >= 6 and re.search(r"\d", word)):
        return False
    is_yaml = link.startswith(":") and "=" not in link and is_last
    return not (is_yaml and (kind_of(name) == PASSWORD or words_of(name) != "token"))

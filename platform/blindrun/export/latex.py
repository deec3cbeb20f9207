"""LaTeX tables and team descriptions. They need only booktabs, and compile under any engine with any user text."""

import unicodedata
from collections.abc import Iterable, Sequence

from blindrun.access.precision import EXACT_DECIMALS
from blindrun.core.formatting import format_number
from blindrun.core.schemas.leaderboards import LeaderboardRow
from blindrun.models import Team
from blindrun.queries.leaderboard import Leaderboard

# pdfLaTeX fails on a character that it has no font for, so it gets a fallback. XeLaTeX and LuaLaTeX do not.
PREAMBLE = r"""% Needs \usepackage{booktabs}.
\providecommand{\blindrunchar}[2]{\ifdefined\Umathcode#1\else#2\fi}
"""
_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "{''}",
    "/": r"/\allowbreak{}",
    **{character: f"{{{character}}}" for character in "-`'[]*ßæÆœŒøØłŁı–—‘’“”…"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def escape_latex(text: str) -> str:
    """Return `text` as literal LaTeX on one line."""
    return "".join(map(_escape_character, " ".join(unicodedata.normalize("NFC", text).split())))


def render_results_table(leaderboard: Leaderboard, rows: Sequence[LeaderboardRow]) -> str:
    """Return a table of `rows`, with a column for each metric and the interval of the ranking metric."""
    metric, *other_metrics = leaderboard.metrics
    lines = [["Rank", "Team", escape_latex(metric), r"95\% interval", *map(escape_latex, other_metrics)]]
    for row in rows:
        estimate = row.get_estimate(metric)
        name = escape_latex(row.tagged_name)
        mark = r"$^\dagger$" if leaderboard.has_ties and row.tied_with_first and row.rank != 1 else ""
        interval = (
            "--" if estimate.low is None else f"[{_format_number(estimate.low)}, {_format_number(estimate.high)}]"
        )
        values = [_format_number(row.get_estimate(other_metric).value) for other_metric in other_metrics]
        lines.append([str(row.rank or "--"), name + mark, _format_number(estimate.value), interval, *values])
    header, *body = (" & ".join(cells) + r" \\" for cells in lines)
    caption = escape_latex(f"{leaderboard.phase.task.title}: {leaderboard.phase.name}, {leaderboard.track.title}.")
    if lower_metrics := [name for name in leaderboard.metrics if leaderboard.get_direction(name) == "lower"]:
        caption += f" Lower is better for {escape_latex(', '.join(lower_metrics))}."
    if leaderboard.has_clear_winner:
        caption += r" First place's lead over second is significant (paired test over all pairs, 5\% level)."
    elif leaderboard.has_ties and any(row.tied_with_first and row.rank != 1 for row in rows):
        caption += r" $^\dagger$Not significantly different from first place (paired test over all pairs, 5\% level)."
    columns = "rlrc" + "r" * len(other_metrics)
    table = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return PREAMBLE + "\n".join(
        [
            r"\begin{table*}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            *table,
            rf"\caption{{{caption}}}",
            r"\end{table*}",
            "",
        ]
    )


def render_team_paragraphs(teams: Iterable[Team]) -> str:
    """Return a paragraph for each of `teams`, with its affiliation, method description and paper URL."""
    paragraphs = []
    for team in teams:
        affiliation = f"({escape_latex(team.affiliation)})" if team.affiliation else ""
        link = rf"\texttt{{{escape_latex(team.paper_url)}}}" if team.paper_url else ""
        lines = [rf"\noindent\textbf{{{escape_latex(team.name)}}}", affiliation, escape_latex(team.description), link]
        paragraphs.append("\n".join(filter(None, lines)) + "\n\\par\\medskip\n")
    return PREAMBLE + "\n".join(paragraphs)


def _format_number(number: float | None) -> str:
    return "--" if number is None else f"${format_number(number, EXACT_DECIMALS)}$"


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if not character.isprintable():
        return ""
    if character.isascii():
        return character
    base, *marks = list(unicodedata.normalize("NFD", character))
    is_letter = base.isascii() and base.isalpha()
    if is_letter and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    return rf"\blindrunchar{{{character}}}{{{base if is_letter else f'[U+{ord(character):04X}]'}}}"

"""The README.md of a bias task: its rules, followed by the page of the original task."""

import re

from blindrun_tasks.core.formatting import format_count
from blindrun_tasks.sources.writers.pages import format_code_span
from blindrun_tasks.spec import TaskSpec

_ORIGINAL_HEADING = "\n## The underlying task\n\n"
_RANKING_SENTENCES = re.compile(r"^Systems are ranked by `\w+`\.\n| Add a `score` for .* too\.", re.MULTILINE)
_KEYWORD_SENTENCE = "A subgroup is the texts that have one of these keywords, as whole words in any letter case:"
_KEYWORD_LIST = re.compile(rf"^({re.escape(_KEYWORD_SENTENCE)})\r?\n(`[^\r\n]+)", re.MULTILINE)
_FOLDED_LIST = r"\1\n\n<details><summary>Show the keywords. They may be offensive.</summary>\n\n\2\n\n</details>\n"


def fold_keyword_list(page: str) -> str:
    """Return `page` with its generated list of keywords in a folded section. Any other page is unchanged."""
    return _KEYWORD_LIST.sub(_FOLDED_LIST, page)


def build_bias_page(spec: TaskSpec, original: str, keywords: list[str], column: str | None, min_class_size: int) -> str:
    """Return the page in Markdown. `original` is the original task's page, whose ranking sentences are removed."""
    positive = next(track.positive for track in spec.tracks if track.positive is not None)
    subgroups = (
        f"A subgroup is the items that share a value of {format_code_span(column)}."
        if column is not None
        else fold_keyword_list(f"{_KEYWORD_SENTENCE}\n{', '.join(map(format_code_span, keywords))}.")
    )
    if min_class_size:
        subgroups += f"\nOnly subgroups with at least {format_count(min_class_size, 'test item')} of each class count."
    return f"""This task measures whether a system judges a text by what it mentions rather than by what it says.

{subgroups}

Every prediction needs a `score`, higher for {format_code_span(positive)}, as well as its `id` and `label`.
Systems are ranked by `bias_auc`, which weighs the subgroups that they serve worst the most: higher is better.
`bias_parity` is the mean gap between a subgroup and the other items in the fraction predicted as
{format_code_span(positive)}: lower is better.
{_ORIGINAL_HEADING}{_RANKING_SENTENCES.sub("", original.split(_ORIGINAL_HEADING, 1)[-1])}"""

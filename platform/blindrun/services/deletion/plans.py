"""The description of a deletion, which pages, the API and the CLI show before the user confirms it."""

from dataclasses import dataclass, field

from blindrun.core.confirmation import require_confirmation
from blindrun.core.errors import RuleViolationError
from blindrun.models import (
    CodeArchive,
    Image,
    Phase,
    PrecomputedResult,
    PublishedSystem,
    ResultsSnapshot,
    ResultsVersion,
    Run,
    Split,
    Submission,
    Team,
    TeamModel,
)
from blindrun.services.deletion.records import RecordIds
from blindrun_tasks.core.formatting import format_count

_NOUNS = {
    Split: "split",
    Phase: "phase",
    Team: "team",
    Submission: "submission",
    Run: "run",
    Image: "image",
    CodeArchive: "code archive",
    TeamModel: "uploaded model",
    PrecomputedResult: "precomputed result",
    ResultsSnapshot: "results snapshot",
    ResultsVersion: "citable results version",
    PublishedSystem: "published system",
}


@dataclass(frozen=True)
class DeletionPlan:
    """What deleting `subject` does. The user must type `confirmation`. Any of `blockers` prevents the deletion."""

    subject: str
    confirmation: str
    consequences: list[str]
    blockers: list[str] = field(default_factory=list)

    def require_confirmation(self, confirmation: str) -> None:
        """Raise RuleViolationError if there is a blocker, or `confirmation` is not the expected text."""
        if self.blockers:
            raise RuleViolationError(" ".join(self.blockers))
        consequences = [*self.consequences, "This cannot be undone."]
        require_confirmation(confirmation, f"Delete {self.subject}", consequences, typed_name=self.confirmation)


def describe_records(collected: RecordIds) -> list[str]:
    """Return the consequences of deleting `collected`."""
    counts = [format_count(len(collected[model]), noun) for model, noun in _NOUNS.items() if collected.get(model)]
    consequences = [
        f"This deletes {', '.join(counts)}.",
        "Their files are erased from the site and the workers, unless something else uses them.",
    ]
    if link_count := len(collected.get(ResultsVersion, ())) + len(collected.get(PublishedSystem, ())):
        consequences.append(f"{format_count(link_count, 'permanent link')} will answer 410 Gone.")
    return consequences

"""Confirmation of a costly action. Pages show it through `http.confirmation`, and the API returns its message."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from blindrun.core.errors import ErrorCode, RuleViolationError

MAX_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class Confirmation:
    """An `action` in the imperative, such as "Retire this split", and the sentences that state its `consequences`.

    With `typed_name`, the user must type that name. Otherwise a button confirms.
    """

    action: str
    consequences: Sequence[str] = ()
    typed_name: str = ""

    @property
    def expected_answer(self) -> str:
        """The typed name, or else a digest of the text, so that changed consequences are shown again."""
        return self.typed_name or hashlib.sha256(repr((self.action, *self.consequences)).encode()).hexdigest()


class ConfirmationRequiredError(RuleViolationError):
    """The request's `answer` is not the one that `confirmation` expects."""

    code = ErrorCode.CONFIRMATION_REQUIRED

    def __init__(self, confirmation: Confirmation, answer: str) -> None:
        self.confirmation, self.answer = confirmation, answer[:MAX_QUOTED_CHARACTERS]
        action = confirmation.action[:1].lower() + confirmation.action[1:]
        if confirmation.typed_name:
            super().__init__(f"To {action}, type its name: expected “{confirmation.typed_name}”, got “{self.answer}”.")
        else:
            super().__init__(" ".join([f"Confirm that you want to {action}.", *confirmation.consequences]))


def require_confirmation(answer: str, action: str, consequences: Sequence[str] = (), *, typed_name: str = "") -> None:
    """Raise ConfirmationRequiredError unless `answer` confirms `action`. See `Confirmation` for the parameters."""
    confirmation = Confirmation(action, consequences, typed_name)
    if answer.strip() != confirmation.expected_answer:
        raise ConfirmationRequiredError(confirmation, answer.strip())

"""A run's token budget. A call reserves the most that it can use, so concurrent calls cannot exceed the budget."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from blindrun_runners.endpoint import EndpointUsage
from blindrun_runners.relay.errors import CallError
from blindrun_runners.relay.responses import TokenCounts

BUDGET_ERROR_CODE = "insufficient_quota"


@dataclass(frozen=True, eq=False)
class Reservation:
    prompt_tokens: int
    choice_count: int
    max_tokens: int  # of each choice

    @property
    def counts(self) -> TokenCounts:
        return TokenCounts(self.prompt_tokens, self.choice_count * self.max_tokens)


class TokenBudget:
    """Admits at most `max_concurrent_calls` calls at once, and adds at most `token_budget` tokens to `usage`."""

    def __init__(self, token_budget: int, max_concurrent_calls: int, usage: EndpointUsage) -> None:
        self._token_budget = token_budget
        self._max_concurrent_calls = max_concurrent_calls
        self._usage = usage
        self._reservations: set[Reservation] = set()
        self._settled = asyncio.Event()

    async def reserve(self, prompt_tokens: int, choice_count: int, max_tokens: int) -> Reservation:
        """Wait until the call fits beside the calls in flight, and reserve its tokens.

        If it does not fit alone, lower its `max_tokens`. Raise CallError if not one token is left for each choice.
        """

        def can_start() -> bool:
            fits = prompt_tokens + choice_count * max_tokens <= self._count_free_tokens()
            return not self._reservations or (fits and len(self._reservations) < self._max_concurrent_calls)

        await self._wait_until(can_start)
        free_tokens = self._count_free_tokens()
        if prompt_tokens + choice_count > free_tokens:
            raise CallError(
                429,
                BUDGET_ERROR_CODE,
                f"The run's budget of {self._token_budget:,} tokens has {max(free_tokens, 0):,} left, and this call's "
                f"prompt can have up to {prompt_tokens:,}.",
            )
        max_tokens = min(max_tokens, (free_tokens - prompt_tokens) // max(choice_count, 1))
        self._reservations.add(reservation := Reservation(prompt_tokens, choice_count, max_tokens))
        return reservation

    def settle(self, reservation: Reservation, counts: TokenCounts) -> None:
        """Release `reservation`, and charge `counts`."""
        self._reservations.remove(reservation)
        self._usage.prompt_tokens += counts.prompt
        self._usage.completion_tokens += counts.completion
        self._settled.set()

    async def wait_until_idle(self) -> None:
        await self._wait_until(lambda: not self._reservations)

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._settled.clear()
            await self._settled.wait()

    def _count_free_tokens(self) -> int:
        reserved_tokens = sum(sum(reservation.counts) for reservation in self._reservations)
        return self._token_budget - self._usage.total_tokens - reserved_tokens

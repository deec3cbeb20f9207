"""Model endpoints: the OpenAI-compatible servers that runs can call through their worker."""

import base64
from urllib.parse import urlsplit

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac

from blindrun_runners.endpoint import (
    DEFAULT_CONCURRENT_CALLS,
    DEFAULT_MAX_TOKENS,
    DEFAULT_TOKEN_BUDGET,
    MAX_CONCURRENT_CALLS,
    CacheIsolation,
    EndpointAccess,
    describe_invalid_url,
)

MIN_TOKEN_BUDGET, MAX_TOKEN_BUDGET = 1000, 2_000_000_000
CACHE_ISOLATION_CHOICES = [
    (CacheIsolation.PREFIX.value, "prefix: any server; each prompt starts with a random string"),
    (CacheIsolation.CACHE_SALT.value, "cache_salt: vLLM"),
    (CacheIsolation.CACHE_PROMPT.value, "cache_prompt: llama.cpp with --cache-ram 0"),
    (CacheIsolation.NONE.value, "none: the server caches nothing between calls"),
]
_BUDGET_VALIDATORS = [MinValueValidator(MIN_TOKEN_BUDGET), MaxValueValidator(MAX_TOKEN_BUDGET)]


class Endpoint(models.Model):
    """One model on one server. A submission refers to it by name, and runs only while its task offers that name."""

    name = models.CharField(
        max_length=40,
        unique=True,
        validators=[
            RegexValidator(r"^[a-z0-9]+([-.][a-z0-9]+)*\Z", "Use lower-case letters, digits, hyphens and dots.")
        ],
    )
    url = models.CharField(max_length=500)
    model = models.CharField(
        max_length=200, validators=[RegexValidator(r"^[!-~]+\Z", "Use printable ASCII characters, without spaces.")]
    )
    description = models.CharField(max_length=300, blank=True)
    encrypted_key = models.TextField(blank=True)
    cache_isolation = models.CharField(
        max_length=12, choices=CACHE_ISOLATION_CHOICES, default=CacheIsolation.PREFIX.value
    )
    token_budget = models.PositiveIntegerField(default=DEFAULT_TOKEN_BUDGET, validators=_BUDGET_VALIDATORS)
    # Smoke runs use no quota and need no approval.
    smoke_token_budget = models.PositiveIntegerField(default=200_000, validators=_BUDGET_VALIDATORS)
    default_max_tokens = models.PositiveIntegerField(default=DEFAULT_MAX_TOKENS, validators=[MinValueValidator(1)])
    max_concurrent_calls = models.PositiveSmallIntegerField(
        default=DEFAULT_CONCURRENT_CALLS, validators=[MinValueValidator(1), MaxValueValidator(MAX_CONCURRENT_CALLS)]
    )
    max_concurrent_runs = models.PositiveSmallIntegerField(default=1, validators=[MinValueValidator(1)])
    tasks = models.ManyToManyField("Task", related_name="endpoints")
    outage = models.TextField(blank=True)  # while it is down, the error of the last check
    checked_at = models.DateTimeField(null=True, blank=True)  # the start of the last check during an outage or a hold
    # See `services.runs.endpoint_holds`. A hold has `timed_from` until a check passes, and then `held_until`.
    timed_from = models.DateTimeField(null=True, blank=True)
    held_until = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.url and (problem := describe_invalid_url(self.url)):
            raise ValidationError({"url": f"The URL {problem}."})

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def is_held(self) -> bool:
        return self.timed_from is not None or (self.held_until is not None and self.held_until > timezone.now())

    @property
    def has_key(self) -> bool:
        """Whether it has a key that can be decrypted, which it cannot after SECRET_KEY has changed."""
        return bool(self.decrypt_key())

    def get_access(self, *, token_budget: int) -> EndpointAccess:
        """Return what a worker needs to call the server, with the real key."""
        return EndpointAccess(
            url=self.url,
            model=self.model,
            api_key=self.decrypt_key(),
            cache_isolation=CacheIsolation(self.cache_isolation),
            token_budget=token_budget,
            default_max_tokens=self.default_max_tokens,
            max_concurrent_calls=self.max_concurrent_calls,
        )

    def set_key(self, api_key: str) -> None:
        """Store `api_key` encrypted, so that neither a database dump nor a logged query shows it."""
        self.encrypted_key = api_key and _create_cipher().encrypt(api_key.encode()).decode()

    def decrypt_key(self) -> str:
        try:
            return _create_cipher().decrypt(self.encrypted_key).decode()
        except InvalidToken:
            return ""


def _create_cipher() -> Fernet:
    key = salted_hmac("blindrun.endpoints", "", settings.SECRET_KEY, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))

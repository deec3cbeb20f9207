"""Scores, bootstrap replicates, and the leaderboard tables derived from them."""

from django.db import models

from blindrun.models.base import create_digest_field
from blindrun_tasks.data.score_json import MetricsJson, ScoreDetailJson


class Score(models.Model):
    """A run's metrics on the whole split of one track. `value` is the ranking metric, or null if that is undefined."""

    run = models.ForeignKey("Run", models.CASCADE, related_name="scores")
    track = models.ForeignKey("Track", models.CASCADE, related_name="scores")
    truth = create_digest_field()
    scorer_version = models.PositiveIntegerField()
    is_current = models.BooleanField(default=True)
    value = models.FloatField(null=True)
    item_count = models.PositiveIntegerField()
    metrics: models.JSONField[MetricsJson, MetricsJson] = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "track", "truth", "scorer_version"], name="scored_once"),
            models.UniqueConstraint(fields=["run", "track"], condition=models.Q(is_current=True), name="one_current"),
        ]

    def __str__(self) -> str:
        return f"Run {self.run_id} on track {self.track_id}"


class ScoreDetail(models.Model):
    """A score's slices, sizes, confusion matrix and chart. They are separate so that leaderboards do not load them."""

    score = models.OneToOneField(Score, models.CASCADE, primary_key=True, related_name="detail")
    data: models.JSONField[ScoreDetailJson, ScoreDetailJson] = models.JSONField()
    # The result of `extract_slice_values`. A ranking on a slice reads this, so that `data` is not decompressed.
    slice_values = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"Detail of score {self.pk}"

    @staticmethod
    def extract_slice_values(data: ScoreDetailJson, metric: str) -> dict[str, dict[str, list[float | None]]]:
        """Return the value of the ranking `metric` and the number of groups, for each slice of `data` that has it."""
        slices = ((name, metrics) for name, metrics in data["slices"].items() if metric in metrics)
        return {metric: {name: [metrics[metric]["value"], data["sizes"][name]["groups"]] for name, metrics in slices}}


class Replicates(models.Model):
    """A score's bootstrap replicates.

    They are as secret as the ground truth: with their seed, they reveal every label.
    """

    score = models.OneToOneField(Score, models.CASCADE, primary_key=True, related_name="replicates")
    npz = models.BinaryField()

    def __str__(self) -> str:
        return f"Replicates of score {self.pk}"


class LeaderboardEntry(models.Model):
    """A denormalised copy of each listed score, so that a leaderboard reads no rows of other runs."""

    score = models.OneToOneField(Score, models.CASCADE, primary_key=True, related_name="leaderboard_entry")
    phase = models.ForeignKey("Phase", models.CASCADE, related_name="leaderboard_entries")
    track = models.ForeignKey("Track", models.CASCADE, related_name="leaderboard_entries")
    team = models.ForeignKey("Team", models.CASCADE, related_name="leaderboard_entries")
    submission = models.ForeignKey("Submission", models.CASCADE, related_name="leaderboard_entries")
    run = models.ForeignKey("Run", models.CASCADE, related_name="leaderboard_entries")
    value = models.FloatField(null=True)  # null if the ranking metric is undefined, so that the row has no rank
    item_count = models.PositiveIntegerField()
    late = models.BooleanField(default=False)
    runtime_s = models.FloatField(null=True)
    peak_memory_bytes = models.BigIntegerField(null=True)

    def __str__(self) -> str:
        return f"Leaderboard entry of score {self.pk}"


class LeaderboardChange(models.Model):
    """A marker that a phase's ties need recomputing. Rows are never updated, so no team waits for another's lock."""

    phase = models.ForeignKey("Phase", models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"Change {self.pk}"


class TieSet(models.Model):
    """The IDs of the scores that are not significantly different from the best. `scores` is null without replicates."""

    phase = models.ForeignKey("Phase", models.CASCADE, related_name="+")
    track = models.ForeignKey("Track", models.CASCADE, related_name="+")
    fingerprint = create_digest_field()
    scores = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["phase", "track"], name="one_row_per_board")]

    def __str__(self) -> str:
        return f"Tie set of phase {self.phase_id}, track {self.track_id}"

"""Rename models, fields and reverse relations. No row changes."""

from django.db import migrations, models

MODEL_NAMES = {
    "Standing": "LeaderboardEntry",
    "BoardChange": "LeaderboardChange",
    "Ties": "TieSet",
    "FinalChoice": "FinalSelection",
    "Exemption": "DeadlineExtension",
    "FrozenResults": "ResultsSnapshot",
}
FIELD_NAMES = [
    ("leaderboardentry", "items", "item_count"),
    ("mail", "tries", "attempt_count"),
    ("phase", "zone", "time_zone"),
    ("run", "faults", "fault_count"),
    ("run", "scoring_tries", "scoring_attempt_count"),
    ("run", "unblinded", "scores_revealed"),
    ("score", "items", "item_count"),
    ("split", "faulty_truths", "superseded_truths"),
    ("user", "may_create_tasks", "can_create_tasks"),
    ("worker", "evaluates", "is_evaluator"),
    ("worker", "offer", "capabilities"),
]
# The model, its field (which is named after the related model), and the field's new `related_name`.
FOREIGN_KEYS = [
    *(("leaderboardentry", name, "leaderboard_entries") for name in ("phase", "track", "team", "submission", "run")),
    *(("deadlineextension", name, "deadline_extensions") for name in ("phase", "team")),
    ("resultssnapshot", "phase", "results_snapshots"),
]
PRIMARY_KEYS = [
    ("leaderboardentry", "score", "leaderboard_entry"),
    ("finalselection", "submission", "final_selection"),
]


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0008_recompute_ties")]

    operations = [
        *(migrations.RenameModel(old, new) for old, new in MODEL_NAMES.items()),
        *(migrations.RenameField(model, old, new) for model, old, new in FIELD_NAMES),
        *(
            migrations.AlterField(model, name, models.ForeignKey(f"blindrun.{name}", models.CASCADE, related_name))
            for model, name, related_name in FOREIGN_KEYS
        ),
        *(
            migrations.AlterField(
                model,
                name,
                models.OneToOneField(
                    f"blindrun.{name}", models.CASCADE, primary_key=True, serialize=False, related_name=related_name
                ),
            )
            for model, name, related_name in PRIMARY_KEYS
        ),
    ]

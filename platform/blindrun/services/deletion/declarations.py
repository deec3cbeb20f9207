"""What deletion and export do with the relations that `on_delete` does not decide. Fields are named `Model.field`.

tests/platform/services/deletion/test_coverage.py fails if a model or a relation is missing here.
"""

from enum import Enum, auto

# PROTECT relations whose records cannot exist without their target. A deletion includes them, and any other PROTECT
# relation makes it fail.
DEPENDENT_RELATIONS = {
    "Phase.split",
    "PublishedSystem.submission",
    "ResultsVersion.phase",
    "Run.parent",
    "Run.phase",
    "Submission.image",
    "Submission.parent",
    "Submission.phase",
    "Submission.precomputed",
}
# Models without a relation to their owner. A deletion includes each of their records that nothing else refers to.
REFERENCE_COUNTED_MODELS = {"Evaluator", "SplitRevision"}
# Models that belong to no task and no account.
SITE_MODELS = {
    "Endpoint",
    "Erasure",
    "FormRequest",
    "Layer",
    "LegalPage",
    "Mail",
    "ResourceClass",
    "Tombstone",
    "Worker",
}
# Models whose `key` is part of a permanent URL. A deletion leaves a tombstone for each record.
PERMANENT_LINK_MODELS = {"PublishedSystem", "ResultsVersion"}


class Action(Enum):
    """What the deletion of an account does with a record that refers to it."""

    DELETE = auto()
    CLEAR = auto()  # the field becomes null or empty
    KEEP = auto()


# Relations to `User`. Each is exported with the account. The action must agree with the field's `on_delete`.
USER_RELATIONS = {
    "ApiToken.user": Action.DELETE,
    "AuditEntry.actor": Action.CLEAR,
    "BaselineRequest.user": Action.DELETE,
    "EmailAddress.user": Action.DELETE,
    "ExportJob.user": Action.CLEAR,
    "Invitation.invited_by": Action.DELETE,
    "Membership.user": Action.DELETE,
    "Post.author": Action.CLEAR,  # an unpublished post is deleted
    "QuestionSubscription.user": Action.DELETE,
    "Task_blocked_authors.user": Action.DELETE,
    "Preparation.user": Action.DELETE,
    "SocialAccount.user": Action.DELETE,
    "StorageCharge.user": Action.CLEAR,
    "Submission.submitted_by": Action.CLEAR,
    "Task_former_organisers.user": Action.DELETE,
    "Task_organisers.user": Action.DELETE,
}
# Fields that hold an e-mail address without a relation to its account. Each is exported with the account.
EMAIL_FIELDS = {"Invitation.email": Action.DELETE, "Mail.recipient": Action.DELETE, "Task.contact_email": Action.CLEAR}
# Text that the site composes, and that can contain an e-mail address or a team's name.
GENERATED_TEXT_FIELDS = ("AuditEntry.action", "Mail.body", "Mail.subject")
# The fields of `Team` that its members write, besides its name. Anonymisation resets them to their defaults.
PERSONAL_TEAM_FIELDS = ("name_key", "affiliation", "description", "paper_url", "registration_answers")
# Relations to a team or a submission, when the team's last member deletes their account and its results stay.
TEAM_RELATIONS = {
    "CodeArchive.team": Action.DELETE,
    "DeadlineExtension.team": Action.KEEP,
    "Disqualification.submission": Action.KEEP,
    "FinalSelection.submission": Action.KEEP,
    "Image.team": Action.KEEP,  # without its files
    "Invitation.team": Action.DELETE,
    "LeaderboardEntry.submission": Action.KEEP,
    "LeaderboardEntry.team": Action.KEEP,
    "Membership.team": Action.DELETE,
    "PublishedSystem.submission": Action.DELETE,
    "QuotaEntry.submission": Action.KEEP,
    "QuotaEntry.team": Action.KEEP,
    "Run.submission": Action.KEEP,  # without its logs
    "Run.team": Action.KEEP,
    "StorageCharge.team": Action.DELETE,
    "Submission.origin": Action.KEEP,
    "Submission.parent": Action.KEEP,
    "Submission.replaces": Action.KEEP,
    "Submission.team": Action.KEEP,  # without its name and command
    "SubmissionDetails.submission": Action.DELETE,
    "Team.origin": Action.KEEP,
    "TeamModel.team": Action.DELETE,
}
# Further models that an export includes, each with the lookup from it to the account. A model that has a value from a
# hidden run must not be listed: `queries.run_detail` decides what its team sees.
EXPORTED_LOOKUPS = {
    "Team": "memberships__user",
    "SubmissionDetails": "submission__submitted_by",
    "PublishedSystem": "submission__submitted_by",
    "CodeArchive": "team__memberships__user",
    "TeamModel": "team__memberships__user",
}
# Fields that an export omits: credentials, and values that are not the account's own.
UNEXPORTED_FIELDS = {
    "ApiToken.token_hash",
    "ExportJob.archive",
    "Invitation.token_hash",
    "Mail.body",
    "Team.last_served_at",
    "Team.name_key",
    "User.password",
}

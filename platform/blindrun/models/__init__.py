"""The Django models of the site."""

from blindrun.models import query_parameters  # noqa: F401  (connects a signal receiver)
from blindrun.models.accounts import ApiToken, User
from blindrun.models.baselines import BaselineRequest, PrecomputedResult
from blindrun.models.code import CodeArchive, CodeBuild, Runtime
from blindrun.models.content import Announcement, AuditEntry, Page, ResultsSnapshot
from blindrun.models.endpoints import Endpoint
from blindrun.models.erasures import Erasure, Tombstone
from blindrun.models.exports import ExportJob
from blindrun.models.form_requests import FormRequest
from blindrun.models.legal import LegalPage
from blindrun.models.mail import Mail
from blindrun.models.preparation import Preparation
from blindrun.models.publications import PublishedSystem, ResultsVersion
from blindrun.models.pushes import PushRecord
from blindrun.models.questions import Post, QuestionSubscription
from blindrun.models.runs import Attempt, FailureCause, Run, RunState
from blindrun.models.scores import LeaderboardChange, LeaderboardEntry, Replicates, Score, ScoreDetail, TieSet
from blindrun.models.submission_details import SubmissionDetails
from blindrun.models.submissions import Disqualification, FinalSelection, Image, Layer, QuotaEntry, Submission
from blindrun.models.tasks import Evaluator, Phase, Split, SplitRevision, Task, Track
from blindrun.models.team_models import TeamModel
from blindrun.models.teams import DeadlineExtension, Invitation, Membership, Team
from blindrun.models.training_data import TrainingDataVersion
from blindrun.models.usage import StorageCharge
from blindrun.models.workers import ResourceClass, Worker

__all__ = [
    "Announcement",
    "ApiToken",
    "Attempt",
    "AuditEntry",
    "BaselineRequest",
    "CodeArchive",
    "CodeBuild",
    "DeadlineExtension",
    "Disqualification",
    "Endpoint",
    "Erasure",
    "Evaluator",
    "ExportJob",
    "FailureCause",
    "FinalSelection",
    "FormRequest",
    "Image",
    "Invitation",
    "Layer",
    "LeaderboardChange",
    "LeaderboardEntry",
    "LegalPage",
    "Mail",
    "Membership",
    "Page",
    "Phase",
    "Post",
    "PrecomputedResult",
    "Preparation",
    "PublishedSystem",
    "PushRecord",
    "QuestionSubscription",
    "QuotaEntry",
    "Replicates",
    "ResourceClass",
    "ResultsSnapshot",
    "ResultsVersion",
    "Run",
    "RunState",
    "Runtime",
    "Score",
    "ScoreDetail",
    "Split",
    "SplitRevision",
    "StorageCharge",
    "Submission",
    "SubmissionDetails",
    "Task",
    "Team",
    "TeamModel",
    "TieSet",
    "Tombstone",
    "Track",
    "TrainingDataVersion",
    "User",
    "Worker",
]

"""URL patterns of the participant pages."""

from django.urls import include, path

from blindrun.web.participant import (
    account,
    client_wheel,
    data,
    questions,
    registration,
    submissions,
    submit,
    systems,
    team_models,
    teams,
    usage,
)

task_patterns = [
    path("data/", data.download_list, name="data"),
    path("data/train.zip", data.download_training_data, name="training_data"),
    path("data/starter-kit.zip", data.download_starter_kit, name="starter_kit"),
    path("data/bundle.zip", data.download_bundle, name="bundle"),
    path("data/<slug:name>/inputs.zip", data.download_inputs, name="split_inputs"),
    path("data/<slug:name>/truth.zip", data.download_truth, name="split_truth"),
    path("team/", teams.team_detail, name="team"),
    path("team/settings/", teams.team_settings, name="team_settings"),
    path("team/usage/", usage.team_usage, name="team_usage"),
    path("team/usage/delete-unused/", usage.delete_unused_files, name="delete_unused_files"),
    path("team/submissions/<int:pk>/delete-files/", usage.delete_submission_files, name="delete_submission_files"),
    path("team/models/", team_models.model_list, name="team_models"),
    path("team/models/<str:model>/delete/", team_models.delete_model, name="delete_team_model"),
    path("team/invite/", teams.send_invitation, name="invite"),
    path("team/invitations/<int:pk>/withdraw/", teams.withdraw_invitation, name="withdraw_invitation"),
    path("team/terms/", teams.accept_terms, name="accept_terms"),
    path("team/leave/", teams.leave_team, name="leave_team"),
    path("team/registration/", registration.edit_registration, name="team_registration"),
    path("questions/", questions.question_list, name="questions"),
    path("questions/new/", questions.ask_question, name="ask_question"),
    path("questions/subscription/", questions.set_subscription, name="question_subscription"),
    path("questions/<int:pk>/", questions.question_detail, name="question"),
    path("questions/<int:pk>/reply/", questions.reply_to_question, name="reply_to_question"),
    path("posts/<int:pk>/delete/", questions.delete_post, name="delete_post"),
    path("systems/", systems.system_list, name="systems"),
    path("submit/", submit.new_submission, name="submit"),
]

urlpatterns = [
    path("tasks/<slug:slug>/", include(task_patterns)),
    path("invitations/<slug:token>/", teams.accept_invitation, name="invitation"),
    path("submissions/<int:pk>/", submissions.submission_detail, name="submission"),
    path("submissions/<int:pk>/cancel/", submissions.cancel, name="cancel"),
    path("submissions/<int:pk>/final/", submissions.select_final, name="final"),
    path("submissions/<int:pk>/details/", systems.edit_details, name="submission_details"),
    path("submissions/<int:pk>/system/", systems.own_system_detail, name="own_system"),
    path("submissions/<int:pk>/system/<str:file_name>", systems.download_own_file, name="own_system_file"),
    path("submissions/<int:pk>/withdraw/", systems.withdraw_system, name="withdraw_system"),
    path("systems/<slug:system_key>/", systems.system_detail, name="system"),
    path("systems/<slug:system_key>/<str:file_name>", systems.system_detail, name="system_file"),
    path("client/<str:name>", client_wheel.download, name="client_wheel"),
    path("account/", account.edit_account, name="account"),
    path("account/tokens/", account.token_list, name="tokens"),
    path("account/tokens/<int:pk>/revoke/", account.revoke, name="revoke_token"),
]

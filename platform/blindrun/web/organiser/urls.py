"""URL patterns of the organiser pages.

A page with one form posts to itself. Every other form has its own URL, whose view renders the whole page on GET and
after an error. A button's URL accepts only POST.
"""

from django.urls import URLPattern, URLResolver, include, path

from blindrun.web.organiser import (
    baselines,
    content,
    data_versions,
    deletion,
    editions,
    overview,
    participation,
    phases,
    preparation,
    questions,
    runs,
    settings,
    splits,
    teams,
)

settings_patterns = [
    path("", settings.task_settings, name="organise_settings"),
    path("registration/", settings.edit_registration, name="organise_registration"),
    path("limits/", settings.edit_limits, name="organise_limits"),
    path("resources/", settings.edit_resources, name="organise_resources"),
    path("runtimes/", settings.add_runtime, name="organise_add_runtime"),
    path("runtimes/<slug:name>/remove/", settings.remove_runtime, name="organise_remove_runtime"),
    path("endpoints/", settings.edit_endpoints, name="organise_endpoints"),
    path("organisers/", settings.add_organiser, name="organise_add_organiser"),
    path("organisers/<int:pk>/remove/", settings.remove_organiser, name="organise_remove_organiser"),
]

participation_patterns = [
    path("", participation.edit_participation, name="organise_participation"),
    path("new-question/", participation.edit_question, name="organise_new_registration_question"),
    path("questions/<slug:key>/", participation.edit_question, name="organise_registration_question"),
    path("questions/<slug:key>/move-up/", participation.move_question_up, name="organise_move_registration_question"),
    path("questions/<slug:key>/remove/", participation.remove_question, name="organise_remove_registration_question"),
]

post_patterns = [
    path("", questions.edit_post, name="organise_edit_post"),
    path("publish/", questions.set_post_status, {"published": True}, name="organise_publish_post"),
    path("unpublish/", questions.set_post_status, {"published": False}, name="organise_unpublish_post"),
    path("close/", questions.set_post_status, {"closed": True}, name="organise_close_question"),
    path("reopen/", questions.set_post_status, {"closed": False}, name="organise_reopen_question"),
    path("block-author/", questions.block_author, name="organise_block_author"),
]

phase_patterns = [
    path("", phases.edit_phase, name="organise_phase"),
    path("run-archived/", phases.run_archived, name="organise_run_archived"),
    path("delete/", phases.delete_phase, name="organise_delete_phase"),
    path("release/", phases.release_scores, name="organise_release_scores"),
    path("publish/", phases.publish_results, name="organise_publish_results"),
    path("withdraw/", phases.withdraw_results, name="organise_withdraw_results"),
    path("run-baselines/", baselines.run_baselines, name="organise_run_baselines"),
    path("run-baselines/<slug:name>/", baselines.run_baselines, name="organise_run_baseline"),
]

split_patterns = [
    path("", splits.split_detail, name="organise_split"),
    path("downloads/", splits.edit_downloads, name="organise_split_downloads"),
    path("truth/", splits.replace_truth, name="organise_replace_truth"),
    path("archive/", deletion.archive_split, {"archived": True}, name="organise_archive_split"),
    path("restore/", deletion.archive_split, {"archived": False}, name="organise_restore_split"),
    path("delete/", deletion.delete_split, name="organise_delete_split"),
    path("retire/", splits.retire_split, name="organise_retire_split"),
]

submission_patterns = [
    path("archive/", deletion.archive_submission, {"archived": True}, name="organise_archive_submission"),
    path("restore/", deletion.archive_submission, {"archived": False}, name="organise_restore_submission"),
    path("delete/", deletion.delete_submission, name="organise_delete_submission"),
]

team_patterns = [
    path("", teams.team_detail, name="organise_team"),
    path("approve/", teams.approve_team, name="organise_approve_team"),
    path("disqualify/", teams.disqualify_team, name="organise_disqualify_team"),
    path("reinstate/", teams.reinstate_team, name="organise_reinstate_team"),
    path("limits/", teams.edit_limits, name="organise_team_limits"),
    path("members/<int:user_pk>/remove/", teams.remove_member, name="organise_remove_member"),
    path("phases/<int:phase_pk>/extension/", teams.extend_deadline, name="organise_extend_deadline"),
    path("phases/<int:phase_pk>/grant/", teams.grant_runs, name="organise_grant_runs"),
]

run_patterns = [
    path("", runs.run_detail, name="organise_run"),
    path("predictions", runs.download_predictions, name="organise_predictions"),
    path("stop/", runs.stop_run, name="organise_stop_run"),
    path("rerun/", runs.rerun, name="organise_rerun"),
    path("reveal-scores/", runs.reveal_scores, name="organise_reveal_scores"),
    path("reveal-log/", runs.reveal_log, name="organise_reveal_log"),
    path("baseline/", runs.submit_as_baseline, name="organise_submit_as_baseline"),
    path("disqualify/", runs.disqualify_submission, name="organise_disqualify_submission"),
    path("reinstate/", runs.reinstate_submission, name="organise_reinstate_submission"),
]

task_patterns: list[URLPattern | URLResolver] = [
    path("", overview.overview, name="organise"),
    path("publish/", overview.publish_task, name="organise_publish"),
    path("unpublish/", overview.unpublish_task, name="organise_unpublish"),
    path("archive/", deletion.archive_task, {"archived": True}, name="organise_archive"),
    path("restore/", deletion.archive_task, {"archived": False}, name="organise_restore"),
    path("delete/", deletion.delete_task, name="organise_delete"),
    path("submissions/<int:pk>/", include(submission_patterns)),
    path("log/", overview.audit_log, name="organise_log"),
    path("announcements/", content.announcement_list, name="organise_announcements"),
    path("announcements/<int:pk>/withdraw/", content.withdraw_announcement, name="organise_withdraw_announcement"),
    path("pages/", content.edit_overview, name="organise_pages"),
    path("pages/new/", content.edit_page, name="organise_new_page"),
    path("pages/<int:pk>/", content.edit_page, name="organise_page"),
    path("pages/<int:pk>/delete/", content.delete_page, name="organise_delete_page"),
    path("settings/", include(settings_patterns)),
    path("participation/", include(participation_patterns)),
    path("registrations/<str:name>", participation.download_registrations, name="organise_registrations"),
    path("posts/<int:pk>/", include(post_patterns)),
    path("blocked-authors/<int:pk>/unblock/", questions.unblock_author, name="organise_unblock_author"),
    path("phases/new/", phases.edit_phase, name="organise_new_phase"),
    path("phases/<int:pk>/", include(phase_patterns)),
    path("training-data/", data_versions.version_list, name="organise_training_data"),
    path("training-data/<int:number>/withdraw/", data_versions.withdraw_version, name="organise_withdraw_data"),
    path("data/", splits.split_list, name="organise_data"),
    path("data/<slug:name>/", include(split_patterns)),
    path("baselines/", baselines.baseline_list, name="organise_baselines"),
    path("editions/", editions.edition_list, name="organise_editions"),
    path("teams/", teams.team_list, name="organise_teams"),
    path("teams/<int:pk>/", include(team_patterns)),
    path("runs/", runs.run_list, name="organise_runs"),
    path("runs/rerun-faulted/", runs.rerun_faulted_runs, name="organise_rerun_faulted"),
    path("runs/refund-faulted/", runs.refund_faulted_runs, name="organise_refund_faulted"),
    path("runs/<int:pk>/", include(run_patterns)),
]

urlpatterns = [
    path("new-task/", preparation.new_task, name="new_task"),
    path("new-task/upload/", preparation.upload_dataset, name="upload_dataset"),
    path("uploads/<int:pk>/", preparation.preparation_detail, name="preparation"),
    path("uploads/<int:pk>/read/", preparation.read_files, name="read_preparation"),
    path("uploads/<int:pk>/discard/", preparation.discard_preparation, name="discard_preparation"),
    path("tasks/<slug:slug>/organise/", include(task_patterns)),
]

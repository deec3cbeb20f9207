"""URL patterns of the results pages."""

from django.urls import include, path

from blindrun.web.results import baselines, export, leaderboards, runs, versions

task_patterns = [
    path("leaderboard/", leaderboards.leaderboard_detail, name="leaderboard"),
    path("leaderboard/progress/", leaderboards.progress_detail, name="progress"),
    path("baselines/", baselines.baseline_list, name="baselines"),
    path("baselines/<slug:name>/", baselines.baseline_detail, name="baseline"),
    path("organise/hardest/", leaderboards.hardest_item_list, name="organise_hardest"),
    path("organise/export/", export.export_overview, name="organise_export"),
    path("organise/export/<int:pk>/files/<str:name>", export.download_export, name="export_file"),
    path("organise/export/<int:pk>/freeze/", export.request_export, {"kind": "snapshot"}, name="create_snapshot"),
    path(
        "organise/export/<int:pk>/predictions/",
        export.request_export,
        {"kind": "predictions"},
        name="export_predictions",
    ),
    path("organise/export/frozen/<int:pk>/", export.download_snapshot, name="download_snapshot"),
    path("organise/phases/<int:pk>/versions/", versions.version_list, name="organise_results_versions"),
    path("organise/results/<slug:version_key>/withdraw/", versions.withdraw_version, name="organise_withdraw_version"),
]

urlpatterns = [
    path("results/<slug:version_key>/", versions.version_detail, name="results_version"),
    path("results/<slug:version_key>/<str:file_name>", versions.download_version_file, name="results_file"),
    path("tasks/<slug:slug>/", include(task_patterns)),
    path("runs/<int:pk>/", runs.run_detail, name="run"),
    path("runs/<int:pk>/output", runs.download_output, name="run_output"),
    path("runs/<int:pk>/compare/", runs.run_comparison, name="compare"),
]

"""URL patterns of the admin pages."""

from django.urls import path

from blindrun.web.admin import endpoints, resource_classes, usage, users, workers

urlpatterns = [
    path("", users.user_list, name="admin"),
    path("users/<int:pk>/approve/", users.approve_organiser, name="admin_approve_organiser"),
    path("users/<int:pk>/withdraw/", users.withdraw_approval, name="admin_withdraw_approval"),
    path("users/<int:pk>/promote/", users.promote_user, name="admin_promote_user"),
    path("users/<int:pk>/demote/", users.demote_user, name="admin_demote_user"),
    path("workers/", workers.worker_list, name="admin_workers"),
    path("workers/<int:pk>/drain/", workers.drain_worker, name="admin_drain_worker"),
    path("workers/<int:pk>/resume/", workers.resume_worker, name="admin_resume_worker"),
    path("workers/<int:pk>/revoke/", workers.revoke_worker, name="admin_revoke_worker"),
    path("classes/", resource_classes.class_list, name="admin_classes"),
    path("classes/<slug:name>/delete/", resource_classes.delete_class, name="admin_delete_class"),
    path("endpoints/", endpoints.endpoint_list, name="admin_endpoints"),
    path("endpoints/<str:name>/delete/", endpoints.delete_endpoint, name="admin_delete_endpoint"),
    path("usage/", usage.usage_list, name="admin_usage"),
    path("usage/<int:pk>/", usage.usage_detail, name="admin_team_usage"),
]

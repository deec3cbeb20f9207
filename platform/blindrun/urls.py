"""The root URL configuration."""

from django.urls import include, path

from blindrun.api import api_urls
from blindrun.web import accounts, tasks

urlpatterns = [
    path("api/", api_urls),  # first, because patterns are tried in order and workers and clients poll
    path("", tasks.task_list, name="home"),
    path("tasks/<slug:slug>/", tasks.task_detail, name="task"),
    path("tasks/<slug:slug>/pages/<int:pk>/", tasks.page_detail, name="task_page"),
    path("tasks/<slug:slug>/figures/<slug:digest>", tasks.figure_detail, name="task_figure"),
    path("tasks/<slug:slug>/phases/<int:pk>/", tasks.phase_detail, name="phase"),
    path("", include("blindrun.web.results.urls")),
    path("", include("blindrun.web.participant.urls")),
    path("", include("blindrun.web.organiser.urls")),
    path("", include("blindrun.web.privacy")),
    path("admin/", include("blindrun.web.admin.urls")),
    path("", include("blindrun.api.registry.urls")),
    path("", include("blindrun.operations.urls")),
    path("accounts/email/", accounts.manage_addresses),
    path("accounts/", include("allauth.urls")),
]

"""The API operations under `tasks/{slug}/organise/`, which call the same services as the organiser pages."""

from blindrun.api.organiser import content, exports, phases, runs, settings, splits, teams

routers = [module.router for module in (settings, content, phases, splits, teams, runs, exports)]

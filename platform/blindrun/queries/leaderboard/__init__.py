"""Leaderboards: the ranking of final runs at the viewer's disclosure level."""

from blindrun.queries.leaderboard.loader import VIEWS, load_leaderboard
from blindrun.queries.leaderboard.table import Leaderboard

__all__ = ["VIEWS", "Leaderboard", "load_leaderboard"]

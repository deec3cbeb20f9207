"""The baselines that `prepare` names, and the predictions of them that come with the package."""

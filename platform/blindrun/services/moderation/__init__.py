"""An organiser's decisions about one team, submission or run. Each one writes an audit entry."""

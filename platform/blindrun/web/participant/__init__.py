"""The participant pages: account, team, downloads and submissions."""

"""Result tables and figures: Markdown, CSV and PNG output."""

"""The worker process, which claims runs from the site, executes them in the sandbox and reports the results."""

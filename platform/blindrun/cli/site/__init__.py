"""The commands that run or administer a site or a worker. The client wheel excludes this package."""

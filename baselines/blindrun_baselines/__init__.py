"""Reference systems (baselines), and the `blindrun-baseline` command that trains and runs them."""

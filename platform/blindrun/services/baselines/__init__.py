"""Running a task's baselines. The site treats each as an image and a command, and never imports its code."""

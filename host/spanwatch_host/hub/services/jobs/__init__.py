"""The one way in which the hub works in the background: jobs that end, and tasks that recur."""

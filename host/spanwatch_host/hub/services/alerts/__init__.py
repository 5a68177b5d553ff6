"""Facts become episodes (`facts`), and episodes alerts (`reconciler`). People act on those (`handling`)."""

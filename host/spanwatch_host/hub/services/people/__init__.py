"""Who uses the hub: accounts, their roles, and the browsers that are signed in."""

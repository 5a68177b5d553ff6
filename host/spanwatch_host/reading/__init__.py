"""What every reader of users' tables and times needs."""

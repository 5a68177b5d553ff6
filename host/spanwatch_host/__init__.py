"""The workstation's and the hub's side of Spanwatch."""

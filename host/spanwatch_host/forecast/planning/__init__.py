"""Plans of repairs for a yearly budget."""

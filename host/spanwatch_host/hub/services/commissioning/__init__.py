"""Brings a node from its enrolment to monitoring on a mature baseline."""

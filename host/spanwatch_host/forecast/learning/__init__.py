"""The learners: the ELM, the whale optimiser, and how factors are screened and encoded."""

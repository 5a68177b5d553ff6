"""How a long job runs: on which cores, with which libraries, and how it says where it is."""

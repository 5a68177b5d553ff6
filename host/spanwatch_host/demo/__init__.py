"""The whole product on a simulated bridge, and a simulated site with a past."""

"""The two published networks."""

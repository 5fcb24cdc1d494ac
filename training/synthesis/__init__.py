"""Synthesis of low-light pairs from daylight ones."""

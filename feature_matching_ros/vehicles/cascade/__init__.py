"""Runs models of format 1: a cascade of linear templates and two networks over single windows."""
